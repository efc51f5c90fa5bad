// The `tensor` dialect.
#include "compiler/frontend/arrays/Algorithms.h"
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

Scalars onHost(const Source &op, ArrayRef<OpFoldResult> mixed) {
  return llvm::map_to_vector<4>(mixed, [&](OpFoldResult entry) {
    auto value = dyn_cast<Value>(entry);
    return value ? op.b.onHost(op.importer.array(value)) : op.b.index(*getConstantIntValue(entry));
  });
}

Scalars shapeOnHost(const Source &op, ArrayRef<OpFoldResult> mixed) {
  Scalars shape = onHost(op, mixed);
  op.b.requireSizes(shape);
  return shape;
}

/// The result's shape, whose dynamic sizes are the last operands.
Scalars resultShape(const Source &op) {
  auto type = cast<ShapedType>(op.op->getResult(0).getType());
  ValueRange sizes = op.op->getOperands().take_back(type.getNumDynamicDims());
  return shapeOnHost(op, getMixedValues(type.getShape(), sizes, op.b));
}

Array extractSlice(const Source &op) {
  auto view = cast<tensor::ExtractSliceOp>(op.op);
  Scalars sizes = onHost(op, view.getMixedSizes()), shape;
  for (auto [dim, size] : llvm::enumerate(sizes))
    if (!view.getDroppedDims()[dim])
      shape.push_back(size);
  return op.b.reshape(
      slice(op[0], onHost(op, view.getMixedOffsets()), sizes, onHost(op, view.getMixedStrides())),
      shape);
}

Array insertSliceOp(const Source &op) {
  auto view = cast<tensor::InsertSliceOp>(op.op);
  Scalars starts = onHost(op, view.getMixedOffsets()), sizes = onHost(op, view.getMixedSizes());
  Scalars strides = onHost(op, view.getMixedStrides()), shape;
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    op.b.require(strides[dim].ne(0), [] { return Message("has a stride of zero"); });
    if (!view.getDroppedDims()[dim])
      shape.push_back(size);
  }
  op.b.requireShape(op[0].shape(), shape);
  requireWithin(op[1], starts, sizes, strides);
  return insertSlice(op[1], op.b.reshape(op[0], sizes), [&] { return starts; }, strides);
}

Array insert(const Source &op) {
  ValueRange at = cast<tensor::InsertOp>(op.op).getIndices();
  return op.b.map(op[1].shape(), [&](Index i) {
    Scalar here = op.b.boolean(true);
    for (auto [place, wanted] : llvm::zip(i, op.importer.scalars(at)))
      here = here & place.eq(wanted);
    return here.select(op[0](), op[1](i));
  });
}

Array pad(const Source &op) {
  auto padding = cast<tensor::PadOp>(op.op);
  Scalars low = onHost(op, padding.getMixedLowPad()), shape;
  for (auto [size, before, after] :
       llvm::zip(op[0].shape(), low, onHost(op, padding.getMixedHighPad())))
    shape.push_back(size + (before + after));
  op.b.requireSizes(shape);
  return op.b.map(shape, [&](Index i) {
    Scalars at;
    for (auto [place, before] : llvm::zip(i, low))
      at.push_back(place - before);
    return op[0].readOr(at, op.importer.evaluate(op.region(), i)[0].to(op[0].element()));
  });
}

Array collapse(const Source &op) {
  Scalars shape;
  for (const ReassociationIndices &group :
       cast<tensor::CollapseShapeOp>(op.op).getReassociationIndices())
    shape.push_back(op.b.product(pick(op[0].shape(), group)));
  return op.b.reshape(op[0], shape);
}

Scalars dim(const Source &op) {
  Scalar number = op.importer.scalar(op.op->getOperand(1)), size = op.b.index(0);
  if (number.constant())
    return {op[0].size(*number.constant())};
  for (auto [other, extent] : llvm::enumerate(op[0].shape()))
    size = number.eq(int64_t(other)).select(extent, size);
  return {size};
}

} // namespace

void addTensorRules(Rules &rules) {
  using Op = const Source &;
  rules.inFormulas["tensor.dim"] = dim;
  // A branch or a mask may discard the element, and then its index may be anything.
  rules.inFormulas["tensor.extract"] = [](Op op) {
    return Scalars{op[0].readOr(op.importer.scalars(op.op->getOperands().drop_front()))};
  };
  rules.inFormulas["tensor.rank"] = [](Op op) { return Scalars{op.b.index(op[0].rank())}; };
  rules.add("tensor.empty", [](Op op) {
    return op.b.splat(op.b.constant(op.resultElement(), 0), resultShape(op));
  });
  rules.add("tensor.splat",
            [](Op op) { return op.b.map(resultShape(op), [&](Index) { return op[0](); }); });
  rules.add("tensor.generate", [](Op op) {
    return op.b.generate(resultShape(op),
                         [&](Index i) { return op.importer.evaluate(op.region(), i); });
  });
  rules.add("tensor.from_elements", [](Op op) {
    if (!op.op->getNumOperands())
      return op.b.splat(op.b.constant(op.resultElement(), 0), op.staticResultShape());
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
  rules.add("tensor.concat", [](Op op) { return concatenate(op.operands(), op.integer("dim")); });
  rules.add("tensor.collapse_shape", collapse);
  rules.add("tensor.expand_shape", [](Op op) {
    return op.b.reshape(op[0],
                        shapeOnHost(op, cast<tensor::ExpandShapeOp>(op.op).getMixedOutputShape()));
  });
  rules.add("tensor.reshape", [](Op op) {
    Scalars shape = op.b.allOnHost(op[1]);
    op.b.requireSizes(shape);
    return op.b.reshape(op[0], shape);
  });
}

} // namespace heddle::frontend
