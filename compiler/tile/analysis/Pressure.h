// Estimates of a thread's 32-bit registers, before any are allocated.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

/// Zero for anything but a tile with a layout.
int registersOf(Value value);

/// What the hungriest loop at or under `root` needs: what it carries, its largest other product,
/// and an allowance for addresses and temporaries.
int registersNeeded(Operation *root);

} // namespace heddle::tile
