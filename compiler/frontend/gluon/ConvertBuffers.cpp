// Shared memory, and what threads do to it.
#include "compiler/frontend/gluon/Converter.h"
#include "compiler/frontend/triton/Patterns.h"
#include "compiler/tile/transforms/Rearrange.h"

#include "mlir/Dialect/UB/IR/UBOps.h"

namespace heddle::tt {

namespace {

tile::BufferType bufferOf(Value value) { return cast<tile::BufferType>(value.getType()); }

Value allocate(Converter &c, Value like) {
  auto alloc = tile::AllocOp::create(c.b, bufferOf(like));
  alloc->setAttr(tile::asWrittenAttr, c.b.getUnitAttr());
  return alloc;
}

/// The extents that were written, with those of the stages.
ArrayRef<int64_t> extentsOf(Converter &c, Value memory) {
  return cast<MemDescType>(c.writtenType(memory)).getTile().getShape();
}

/// What begins at `offsets`, after `index` steps along the first dimension.
LogicalResult convertPart(Converter &c, Operation *op, Value index, ArrayRef<int32_t> offsets) {
  Value source = op->getOperand(0);
  Shape shape = tile::shapeOf(source), part = tile::shapeOf(op->getResult(0));
  ArrayRef<int64_t> extents = extentsOf(c, source);
  size_t leading = extents.size() - shape.rank();
  if (index ? !leading : offsets.size() != extents.size() || part.rank() != shape.rank())
    return op->emitOpError("needs a dimension of stages to index, or an offset for each dimension");
  if (index) {
    int64_t step = bufferOf(source).getStages() / extents[0];
    index = c.b.createOrFold<arith::MulIOp>(index, c.i32(step));
    return c.replace(
        op, tile::PartOp::create(c.b, op->getResult(0).getType(), source, index, 0).getResult());
  }
  int64_t stage = 0;
  Bits first = 0;
  for (auto [dim, offset, extent] : llvm::enumerate(offsets, extents)) {
    if (offset < 0 || offset >= extent || (dim >= leading && offset % part.extent(dim - leading)))
      return op->emitError("a slice must lie in its buffer, and begin at a multiple of its extent");
    int64_t each = dim < leading ? 1 : shape.extent(dim - leading);
    stage = stage * llvm::divideCeil(extent, each) + offset / each;
    first = first * each + offset % each;
  }
  return c.replace(
      op, tile::PartOp::create(c.b, op->getResult(0).getType(), source, c.i32(stage), first)
              .getResult());
}

LogicalResult convertIndexed(Converter &c, Operation *op, tile::AtomicKind kind, Value buffer,
                             Value indices, Value value, Value mask, uint32_t axis) {
  ImplicitLocOpBuilder &b = c.b;
  if (!value)
    value =
        c.held(arith::ConstantOp::create(b, b.getZeroAttr(op->getResult(0).getType())), indices);
  Type element = getElementTypeOrSelf(value);
  if (kind == tile::AtomicKind::Add && element.isFloat(8))
    return op->emitError("cannot add 8-bit floats atomically");
  Value result =
      tile::SharedIndexOp::create(b, buffer, c.held(indices), c.held(value), mask, axis, kind);
  // Only the first copy of each element has an update's result.
  if (kind != tile::AtomicKind::Load && !op->use_empty() &&
      c.layoutOf(indices).redundantThreads()) {
    Value relay = tile::storeToBuffer(b, result, tile::rowMajorLayout(tile::tileOf(result)));
    result = tile::SharedLoadOp::create(b, result.getType(), relay);
  }
  return c.replace(op, ValueRange(result).take_front(op->getNumResults()));
}

} // namespace

Outcome convertBufferOp(Converter &c, Operation *op) {
  using enum tile::AtomicKind;
  ImplicitLocOpBuilder &b = c.b;
  return TypeSwitch<Operation *, Outcome>(op)
      .Case([&](AllocOp alloc) {
        Value buffer = allocate(c, alloc);
        if (alloc.getSrc())
          tile::SharedStoreOp::create(b, c.held(alloc.getSrc()), buffer);
        return c.replace(op, buffer);
      })
      .Case([&](ub::PoisonOp poison) -> Outcome {
        return isa<tile::BufferType>(poison.getType()) ? c.replace(op, allocate(c, poison))
                                                       : Outcome();
      })
      .Case([&](DeallocOp dealloc) {
        tile::KeepOp::create(b, dealloc.getSrc());
        return c.replace(op);
      })
      .Case([&](IndexOp index) { return convertPart(c, op, index.getIndex(), {}); })
      .Case([&](SubsliceOp slice) { return convertPart(c, op, {}, slice.getOffsets()); })
      .Case<PermuteOp, RegroupOp, ReinterpretOp>([&](auto view) {
        return c.replace(op, tile::ViewOp::create(b, view.getType(), view.getSrc()).getResult());
      })
      .Case([&](LocalLoadOp load) {
        return c.replace(op,
                         tile::SharedLoadOp::create(b, load.getType(), load.getSrc()).getResult());
      })
      .Case([&](LocalStoreOp store) {
        tile::SharedStoreOp::create(b, c.held(store.getSrc()), store.getDst());
        return c.replace(op);
      })
      .Case([&](LocalGatherOp gather) {
        return convertIndexed(c, op, Load, gather.getSrc(), gather.getIndices(), {}, {},
                              gather.getAxis());
      })
      .Case([&](LocalScatterOp scatter) {
        return convertIndexed(c, op, Store, scatter.getDst(), scatter.getIndices(),
                              scatter.getValues(), {}, scatter.getAxis());
      })
      .Case([&](LocalUpdateOp update) {
        return convertIndexed(c, op, atomicKindOf(update.getAtomicRmwOp()), update.getDst(),
                              update.getIndices(), update.getValues(), update.getMask(),
                              update.getAxis());
      })
      .Default([](Operation *) { return std::nullopt; });
}

} // namespace heddle::tt
