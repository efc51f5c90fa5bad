// Renames a tile's elements without moving any.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

/// Keeps the layout.
Value reshape(ImplicitLocOpBuilder &b, Value value, ArrayRef<int64_t> shape);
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

void eraseBounds(BlockOp block, function_ref<bool(const BlockDescription::Bound &)> holds);

} // namespace heddle::tile
