// Finds rows that a matmul loads past the end of its operand, and drops from its result.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

/// Whether the elements whose index along the axis is its modulus or more reach only stores that
/// mask them.
bool isUnusedPastModulus(LoadOp load, const BlockDescription::Axis &wrapping);

} // namespace heddle::tile
