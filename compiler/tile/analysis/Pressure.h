// Estimates of a thread's 32-bit registers, before any are allocated.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

/// Zero for anything but a tile with a layout.
int registersOf(Value value);

/// What the hungriest loop at or under `root` needs: the tiles that are live together, and an
/// allowance for addresses and temporaries.
int registersNeeded(Operation *root);

/// The registers that the widest `wgmma` needs. `ptxas` wants them to fit the count that a thread
/// is launched with, whatever `setmaxnreg` gives it later.
int widestInstruction(Operation *root);

} // namespace heddle::tile
