// Builds the ops that passes add most: those that rename a tile's elements, or move it whole.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

/// Keeps the layout.
Value reshape(ImplicitLocOpBuilder &b, Value value, ArrayRef<int64_t> shape);
/// Transposes the tile as if it had one dimension for each bit of its index, highest first.
Value permuteBits(ImplicitLocOpBuilder &b, Value value, ArrayRef<int32_t> order);
/// A matrix whose column is made of the index's `bits`, and whose row is made of the others.
Value moveBitsLast(ImplicitLocOpBuilder &b, Value value, Bits bits);
/// Undoes `moveBitsLast`.
Value moveBitsBack(ImplicitLocOpBuilder &b, Value value, Bits bits, ArrayRef<int64_t> shape);
/// The elements in which a register bit is clear, and those in which it is set, each as one row.
ValueRange splitAtBit(ImplicitLocOpBuilder &b, Value value, Bits bit);

Value convertLayout(ImplicitLocOpBuilder &b, Value value, const Layout &layout);
/// A new buffer that holds the tile.
Value storeToBuffer(ImplicitLocOpBuilder &b, Value value, const Layout &shared);
Layout rowMajorLayout(RankedTensorType tile);
SmallVector<int32_t> inverseOrder(ArrayRef<int32_t> order);

/// For a broadcast or a transpose, the element of its source that becomes this element of its
/// result. Any other op keeps the index.
Bits sourceIndex(Operation *op, Bits index);

/// A scalar, or a tile with one value throughout. Of floats, only zero.
Value makeConstant(ImplicitLocOpBuilder &b, Type type, int64_t value);
/// Has the users of the block take one without the bounds that always hold.
void eraseBounds(BlockOp block, function_ref<bool(const BlockDescription::Bound &)> holds);

} // namespace heddle::tile
