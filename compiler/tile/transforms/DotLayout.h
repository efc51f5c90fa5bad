// Shares a product's result among warps and lanes.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

/// The products of a function that feed the A of another, or are so fed.
DenseSet<Operation *> findChainedDots(Operation *function);

/// A chained product gives each warp whole rows, so that its result can stay in registers.
Layout chooseDotLayout(DotOp op, bool chained);

} // namespace heddle::tile
