// Shares a dot's result among warps and lanes.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

/// The dots of a function that feed the A of another, or are so fed.
DenseSet<Operation *> findChainedDots(Operation *function);

/// A chained dot gives each warp whole rows, so that its result can stay in registers.
Layout chooseDotLayout(DotOp op, bool chained);

/// Whether a thread can hold its part of A beside that of a result in this layout.
bool hasRoomForA(DotOp op, const Layout &result);

/// The dots whose results reach this one's A, element by element.
SmallVector<Operation *> dotsBehind(DotOp second);

/// For an operand that is not contiguous along K, on a chip that cannot transpose it as it reads: a
/// layout in which each thread loads a small patch, and so stores runs along K.
std::optional<Layout> chooseTransposingLayout(AccessInterface access);

/// Whether each iteration of a loop computes an operand from what it has loaded, element by
/// element, as when weights are unpacked and scaled.
bool isDecodedInLoop(Value operand);

} // namespace heddle::tile
