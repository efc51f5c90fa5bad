// The `tensor` dialect.
#include "compiler/frontend/linalg/Linalg.h"

namespace heddle::frontend {

Array fromElements(ProgramBuilder &b, Index shape, function_ref<Scalars()> elements) {
  return b.map(shape, [&](Index i) {
    Scalars all = elements();
    Scalar position = b.linearize(i, shape), chosen = all.empty() ? b.index(0) : all[0];
    for (int64_t other = 1; other < std::ssize(all); ++other)
      chosen = position.eq(other).select(all[other], chosen);
    return chosen;
  });
}

namespace {

Scalars onHost(Op op, ArrayRef<OpFoldResult> mixed) {
  return llvm::map_to_vector<4>(mixed, [&](OpFoldResult entry) {
    auto value = dyn_cast<Value>(entry);
    return value ? op.b.onHost(op.importer.array(value)) : op.b.index(*getConstantIntValue(entry));
  });
}

/// The sizes of a slice, without the dimensions that it drops.
template <typename SliceOp>
Scalars keptSizes(SliceOp view, Index sizes) {
  Integers dropped = llvm::to_vector_of<int64_t>(view.getDroppedDims().set_bits());
  return pick(sizes, otherDims(std::ssize(sizes), dropped));
}

/// The result's shape, whose dynamic sizes are the last operands.
Scalars resultShape(Op op) {
  auto type = cast<ShapedType>(op.op->getResult(0).getType());
  ValueRange sizes = op.op->getOperands().take_back(type.getNumDynamicDims());
  return op.b.requireSizes(onHost(op, getMixedValues(type.getShape(), sizes, op.b)));
}

Array extractSlice(Op op) {
  auto view = cast<tensor::ExtractSliceOp>(op.op);
  Scalars sizes = onHost(op, view.getMixedSizes()), starts = onHost(op, view.getMixedOffsets());
  Array part = slice(op[0], starts, sizes, onHost(op, view.getMixedStrides()));
  return op.b.reshape(part, keptSizes(view, sizes));
}

Array insertSliceOp(Op op) {
  auto view = cast<tensor::InsertSliceOp>(op.op);
  Scalars starts = onHost(op, view.getMixedOffsets()), sizes = onHost(op, view.getMixedSizes());
  Scalars strides = onHost(op, view.getMixedStrides());
  for (Scalar stride : strides)
    op.b.require(stride.ne(0), "has a stride of zero");
  op.b.requireShape(op[0].shape(), keptSizes(view, sizes));
  requireWithin(op[1], starts, sizes, strides);
  return insertSlice(op[1], op.b.reshape(op[0], sizes), [&] { return starts; }, strides);
}

Array insert(Op op) {
  ValueRange at = cast<tensor::InsertOp>(op.op).getIndices();
  return op.b.map(op[1].shape(), [&](Index i) {
    Scalar here = op.b.boolean(true);
    for (auto [place, wanted] : llvm::zip(i, op.importer.scalars(at)))
      here = here & place.eq(wanted);
    return here.select(op[0](), op[1](i));
  });
}

Array pad(Op op) {
  auto padding = cast<tensor::PadOp>(op.op);
  Scalars low = onHost(op, padding.getMixedLowPad()), shape;
  for (auto [size, before, after] :
       llvm::zip(op[0].shape(), low, onHost(op, padding.getMixedHighPad())))
    shape.push_back(size + (before + after));
  return op.b.map(op.b.requireSizes(shape), [&](Index i) {
    Scalars at = zipWith(std::minus(), i, low);
    return op[0].readOr(at, op.b.convert(op.importer.evaluate(op.region(), i), op[0].element())[0]);
  });
}

Array collapse(Op op) {
  Scalars shape;
  for (const ReassociationIndices &group :
       cast<tensor::CollapseShapeOp>(op.op).getReassociationIndices())
    shape.push_back(op.b.product(pick(op[0].shape(), group)));
  return op.b.reshape(op[0], shape);
}

Scalars dim(Op op) {
  Scalar number = op.importer.scalar(op.op->getOperand(1)), size = op.b.index(0);
  if (number.constant())
    return {op[0].size(*number.constant())};
  for (auto [other, extent] : llvm::enumerate(op[0].shape()))
    size = number.eq(int64_t(other)).select(extent, size);
  return {size};
}

} // namespace

void addTensorRules(Rules &rules) {
  rules.inFormulas["tensor.dim"] = dim;
  // A branch or a mask may discard the element, and then its index may be anything.
  rules.inFormulas["tensor.extract"] = [](Op op) {
    return Scalars{op[0].readOr(op.importer.scalars(op.op->getOperands().drop_front()))};
  };
  rules.inFormulas["tensor.rank"] = [](Op op) { return Scalars{op.b.index(op[0].rank())}; };
  rules.add("tensor.empty", [](Op op) { return op.b.zeros(op.resultElement(), resultShape(op)); });
  rules.add("tensor.splat",
            [](Op op) { return op.b.map(resultShape(op), [&](Index) { return op[0](); }); });
  rules.add("tensor.generate", [](Op op) {
    return op.b.generate(resultShape(op),
                         [&](Index i) { return op.importer.evaluate(op.region(), i); });
  });
  rules.add("tensor.from_elements", [](Op op) {
    if (!op.op->getNumOperands())
      return op.b.zeros(op.resultElement(), op.staticResultShape());
    return fromElements(op.b, op.staticResultShape(), [&] { return readAll(op.operands()); });
  });
  rules.add("tensor.cast", [](Op op) { return op[0]; });
  rules.onScalars["tensor.bitcast"] = [](Op op, Index x) {
    return Scalars{x[0].bitsAs(op.resultElement())};
  };
  rules.add("tensor.extract_slice", extractSlice);
  rules.add("tensor.insert_slice", insertSliceOp);
  rules.add("tensor.insert", insert);
  rules.add("tensor.pad", pad);
  rules.add("tensor.concat",
            [](Op op) { return concatenate(op.b, op.operands(), op.integer("dim")); });
  rules.add("tensor.collapse_shape", collapse);
  rules.add("tensor.expand_shape", [](Op op) {
    Scalars shape = onHost(op, cast<tensor::ExpandShapeOp>(op.op).getMixedOutputShape());
    return op.b.reshape(op[0], op.b.requireSizes(shape));
  });
  rules.add("tensor.reshape", [](Op op) { return op.b.reshape(op[0], op.shapeAt(1)); });
}

} // namespace heddle::frontend
