#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

/// Starts the loop's `tile.prefetch` loads an iteration early, but for those that give the address
/// of another early load. Returns whether it moved any, in which case the loop is a new one.
bool prefetchLoads(scf::ForOp &loop);

} // namespace heddle::tile
