// What a tile kernel is compiled for. It is kept in attributes, so that each pass can run alone.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

/// On the module. A loop may have a stage count of its own.
constexpr StringLiteral targetAttr = "tile.target";
constexpr StringLiteral numWarpsAttr = "tile.num_warps";
constexpr StringLiteral numStagesAttr = "tile.num_stages";
/// On a function: it is launched; it has passed the tile level and needs this much memory.
constexpr StringLiteral kernelAttr = "tile.kernel";
constexpr StringLiteral sharedBytesAttr = "tile.shared_bytes";
/// On a parameter.
constexpr StringLiteral divisibilityAttr = "tile.divisibility";
constexpr StringLiteral pointeeAttr = "tile.pointee";

/// The nearest setting at or around `op`, or else sm_90a, four warps and three stages.
const Chip &chipOf(Operation *op);
int numWarpsOf(Operation *op);
int numStagesOf(Operation *op);
ThreadBits threadBitsOf(Operation *op);

/// The line to blame: the innermost frame of the location outside the language's own library.
FileLineColLoc sourceLine(Location location);

} // namespace heddle::tile
