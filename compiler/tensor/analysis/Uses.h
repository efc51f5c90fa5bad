// When, and where, a tensor's elements are still needed. A reshape is the same elements.
#pragma once

#include "compiler/tensor/ir/Fused.h"

namespace heddle::fused {

/// The last op of a block that needs a tensor, or null if none does.
Operation *lastUse(Value tensor, Block *block, Operation *except = nullptr);
/// Whether nothing needs a tensor after an op that has it as an operand, nor inside that op.
bool mayOverwrite(Operation *op, Value tensor);

/// The tensors that an op needs, as operands or inside it, each without its reshapes.
SetVector<Value> inputsOf(Operation *op);
/// Whether it is an argument whose memory the caller gives up: for this result, or else for any.
bool isDonated(Value tensor, std::optional<unsigned> result = {});
/// The operand that a result can be made over. A scatter has one, and so has a loop whose every
/// iteration only scatters into what it carries.
OpOperand *destinationOf(Value result);
/// Where a loop's result is on its way round: as an argument of each region, and at its end.
SmallVector<std::pair<BlockArgument, OpOperand *>, 2> roundOf(OpResult result);

/// The maps that are to share a launch with this one, itself included, in their order.
SmallVector<MapOp> launchOf(MapOp map);

/// A map's loads at the very position that it computes.
SmallVector<LoadOp> loadsInPlace(MapOp map);
/// Whether the map has no other loads of a tensor, so that a result could take its memory.
bool readsOnlyInPlace(MapOp map, Value tensor);

} // namespace heddle::fused
