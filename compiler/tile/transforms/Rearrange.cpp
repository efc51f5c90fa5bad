#include "compiler/tile/transforms/Rearrange.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

namespace heddle::tile {

/// With one dimension per bit, highest first: the order that puts those of `bits` last.
static SmallVector<int32_t> orderWithBitsLast(Value value, Bits bits) {
  int32_t rank = std::popcount(shapeOf(value).all());
  auto order = llvm::to_vector(llvm::seq(rank));
  std::ranges::stable_partition(order,
                                [&](int32_t dim) { return !((bits >> (rank - 1 - dim)) & 1); });
  return order;
}

Value permuteBits(ImplicitLocOpBuilder &b, Value value, ArrayRef<int32_t> order) {
  if (llvm::is_sorted(order))
    return value;
  return TransposeOp::create(b, reshape(b, value, SmallVector<int64_t>(order.size(), 2)), order);
}

Value reshape(ImplicitLocOpBuilder &b, Value value, ArrayRef<int64_t> shape) {
  return ReshapeOp::create(b, tileOf(value).clone(shape), value);
}

Value moveBitsLast(ImplicitLocOpBuilder &b, Value value, Bits bits) {
  int64_t columns = int64_t(1) << std::popcount(bits);
  return reshape(b, permuteBits(b, value, orderWithBitsLast(value, bits)),
                 {tileOf(value).getNumElements() / columns, columns});
}

Value moveBitsBack(ImplicitLocOpBuilder &b, Value value, Bits bits, ArrayRef<int64_t> shape) {
  return reshape(b, permuteBits(b, value, inverseOrder(orderWithBitsLast(value, bits))), shape);
}

ValueRange splitAtBit(ImplicitLocOpBuilder &b, Value value, Bits bit) {
  assert((bit & layoutOf(value).mask(Layout::Register)) && "each thread must hold both halves");
  RankedTensorType tile = tileOf(value);
  RankedTensorType half =
      withLayout(tile.clone({tile.getNumElements() / 2}), layoutOf(value).without(bit));
  return SplitOp::create(b, half, half, moveBitsLast(b, value, bit)).getResults();
}

Value convertLayout(ImplicitLocOpBuilder &b, Value value, const Layout &layout) {
  if (layoutOf(value) == layout)
    return value;
  return ConvertLayoutOp::create(b, withLayout(tileOf(value), layout), value);
}

Value storeToBuffer(ImplicitLocOpBuilder &b, Value value, const Layout &shared) {
  Value buffer = AllocOp::create(b, BufferType::get(tileOf(value), shared));
  SharedStoreOp::create(b, value, buffer);
  return buffer;
}

Layout rowMajorLayout(RankedTensorType tile) {
  return Layout::shared(splitBits(Shape(tile.getShape()).all()));
}

SmallVector<int32_t> inverseOrder(ArrayRef<int32_t> order) {
  SmallVector<int32_t> inverse(order.size());
  for (auto [dim, from] : llvm::enumerate(order))
    inverse[from] = int32_t(dim);
  return inverse;
}

Bits sourceIndex(Operation *op, Bits index) {
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return shapeOf(transpose).transpose(index, inverseOrder(transpose.getOrder()));
  if (auto spread = dyn_cast<BroadcastOp>(op))
    return compress(index, ~shapeOf(spread).fieldsMissingFrom(shapeOf(spread.getSource())));
  return index;
}

Value makeConstant(ImplicitLocOpBuilder &b, Type type, int64_t value) {
  return value ? createScalarOrSplatConstant(b, b.getLoc(), type, value)
               : arith::ConstantOp::create(b, b.getZeroAttr(type));
}

void eraseBounds(BlockOp block, function_ref<bool(const BlockDescription::Bound &)> holds) {
  BlockDescription description = block.describe();
  if (llvm::none_of(description.bounds, holds))
    return;
  llvm::erase_if(description.bounds, holds);
  ImplicitLocOpBuilder b(block.getLoc(), block);
  block.replaceAllUsesWith(BlockOp::create(b, tileOf(block), description).getResult());
}

} // namespace heddle::tile
