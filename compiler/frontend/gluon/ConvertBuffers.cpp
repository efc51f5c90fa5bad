// Parts of buffers, and what threads do to shared memory.
#include "compiler/frontend/gluon/Converter.h"

namespace heddle::tt {

namespace {

tile::BufferType bufferOf(Value value) { return cast<tile::BufferType>(value.getType()); }

/// The extents of one block's part, after those of its stages.
ArrayRef<int64_t> extentsOf(Converter &c, Value memory) {
  return cast<MemDescType>(c.ownType(memory)).getTile().getShape();
}

/// What begins at `offsets`, after `index` steps along the first dimension.
LogicalResult convertPart(Converter &c, Operation *op, Value index, SmallVector<int32_t> offsets) {
  Value source = op->getOperand(0);
  Shape shape = tile::shapeOf(source), part = tile::shapeOf(op->getResult(0));
  ArrayRef<int64_t> extents = extentsOf(c, source);
  size_t leading = extents.size() - shape.rank();
  if (index ? !leading : offsets.size() != extents.size() || part.rank() != shape.rank())
    return op->emitOpError("needs a dimension of stages to index, or an offset for each dimension");
  if (index) {
    int64_t step = bufferOf(source).getStages() / extents[0];
    index = c.createOrFold<arith::MulIOp>(index, c.i32(step));
    return c.replace(op, tile::PartOp::create(c, op->getResult(0).getType(), source, index, 0));
  }
  if (std::optional<unsigned> dim = c.paddedDimOf(source))
    offsets[offsets.size() - 1 - *dim] *= 2;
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
      op, tile::PartOp::create(c, op->getResult(0).getType(), source, c.i32(stage), first));
}

LogicalResult convertTensorSlice(Converter &c, TensorSliceOp op) {
  SmallVector<int32_t> offsets(extentsOf(c, op.getSrc()).size());
  if (op.getDim() < offsets.size())
    offsets[op.getN() ? offsets.size() - 1 : op.getDim()] =
        int32_t(op.getN().value_or(op.getOffset().value_or(0)));
  return convertPart(c, op, {}, offsets);
}

/// The bit of an element's index that tells a buffer's padding from its 4-bit floats, if it has
/// any.
Bits paddingOf(Converter &c, Value buffer) {
  constexpr Bits run = 8;
  Shape shape = tile::shapeOf(buffer);
  std::optional<unsigned> dim = c.paddedDimOf(buffer);
  return dim ? run << shape.shift(shape.rank() - 1 - *dim) : 0;
}

/// `like` is the buffer as it was written.
LogicalResult store(Converter &c, Value written, Value buffer, Value like) {
  Value tile = redistribute(c, c.held(written), c.sharingOf(written), c.sharingOf(like));
  if (!tile)
    return failure();
  if (Bits bit = paddingOf(c, like)) {
    int64_t runs = tile::tileOf(tile).getNumElements() / bit;
    tile = tile::BroadcastOp::create(c, tile::tileOf(tile).clone({runs, 2, bit}),
                                     tile::reshape(c, tile, {runs, 1, bit}));
    tile = tile::reshape(c, tile, tile::tileOf(buffer).getShape());
  }
  tile::SharedStoreOp::create(c, tile, buffer);
  return success();
}

LogicalResult convertLoad(Converter &c, LocalLoadOp op) {
  Value buffer = op.getSrc();
  Sharing from = c.sharingOf(buffer), to = c.sharingOf(op);
  RankedTensorType own = op.getType().clone(from.partOf(to.wholeOf(op.getType().getShape())));
  Bits bit = paddingOf(c, buffer);
  Value tile =
      tile::SharedLoadOp::create(c, bit ? tile::tileOf(buffer).dropEncoding() : own, buffer);
  if (bit) {
    Type half = own.clone({own.getNumElements()});
    tile = tile::SplitOp::create(c, half, half, tile::moveBitsLast(c, tile, bit)).getEven();
    tile = tile::reshape(c, tile, own.getShape());
  }
  tile = redistribute(c, tile, from, to);
  return tile ? c.replace(op, tile) : failure();
}

LogicalResult convertIndexed(Converter &c, Operation *op, tile::AtomicKind kind, Value buffer,
                             Value indices, Value value, Value mask, uint32_t axis) {
  if (c.paddedDimOf(buffer))
    return op->emitError("cannot index a buffer with fp4_padded; load all of it");
  if (!value)
    value =
        c.held(arith::ConstantOp::create(c, c.getZeroAttr(op->getResult(0).getType())), indices);
  Type element = getElementTypeOrSelf(value);
  if (kind == tile::AtomicKind::Add && element.isFloat(8))
    return op->emitError("cannot add 8-bit floats atomically");
  Value result = tile::SharedIndexOp::create(c, buffer, c.held(indices), c.held(value), Value(),
                                             mask, c.getI32IntegerAttr(int(axis)), kind, nullptr);
  return c.replace(op, ValueRange(result).take_front(op->getNumResults()));
}

} // namespace

Value allocate(Converter &c, Value like) {
  return asWritten(tile::AllocOp::create(c, bufferOf(like)));
}

Outcome convertBufferOp(Converter &c, Operation *op) {
  using enum tile::AtomicKind;
  return TypeSwitch<Operation *, Outcome>(op)
      .Case([&](AllocOp alloc) {
        Value buffer = allocate(c, alloc);
        if (alloc.getSrc() && failed(store(c, alloc.getSrc(), buffer, alloc)))
          return failure();
        return c.replace(op, buffer);
      })
      .Case([&](ub::PoisonOp poison) -> Outcome {
        return isa<tile::BufferType>(poison.getType()) ? c.replace(op, allocate(c, poison))
                                                       : Outcome();
      })
      .Case([&](DeallocOp dealloc) {
        return c.replace(op, tile::KeepOp::create(c, dealloc.getSrc()));
      })
      .Case([&](IndexOp index) { return convertPart(c, op, index.getIndex(), {}); })
      .Case([&](SubsliceOp slice) {
        return convertPart(c, op, {}, llvm::to_vector(slice.getOffsets()));
      })
      .Case([&](TensorSliceOp slice) { return convertTensorSlice(c, slice); })
      .Case<PermuteOp, RegroupOp, ReinterpretOp>([&](auto view) {
        return c.replace(op, tile::ViewOp::create(c, view.getType(), view.getSrc()));
      })
      .Case([&](LocalLoadOp load) { return convertLoad(c, load); })
      .Case([&](LocalStoreOp put) {
        return failed(store(c, put.getSrc(), put.getDst(), put.getDst())) ? failure()
                                                                          : c.replace(op);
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
      .Default(std::nullopt);
}

} // namespace heddle::tt
