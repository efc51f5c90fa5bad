// When, and where, a tensor's elements are still needed. A reshape is the same elements.
#pragma once

#include "compiler/tensor/ir/Fused.h"

namespace heddle::fused {

/// The last op of a block that needs a tensor, or null if none does.
Operation *lastUse(Value tensor, Block *block);
/// Whether nothing needs a tensor after an op that has it as an operand, nor inside that op.
bool mayOverwrite(Operation *op, Value tensor);

/// A map's loads at the very position that it computes.
SmallVector<LoadOp> loadsInPlace(MapOp map);
/// Whether the map has no other loads of a tensor, so that a result could take its memory.
bool readsOnlyInPlace(MapOp map, Value tensor);

} // namespace heddle::fused
