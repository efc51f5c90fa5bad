// How far apart the elements of a block access may lie.
#pragma once

#include "compiler/tile/analysis/Alignment.h"
#include "compiler/tile/analysis/Scalars.h"

namespace heddle::tile {

/// Whether the types and constants alone show that a term, but for its moduli, never wraps between
/// two elements of a tile.
bool neverWraps(const BlockDescription::Term &term, const Shape &shape,
                const AlignmentAnalysis &alignment);

/// On a buffer access: the number of a bound that can be the size of the memory that it reaches.
/// That is `first + i < limit` in i32 without wrap, for a dimension whose slices lie one after
/// another.
constexpr StringLiteral sizingBoundAttr = "tile.sizing_bound";

/// Gathers the conditions under which a block may be marked `tile.buffer_access`. False if there
/// are none that a launch could meet.
bool requireBufferAccess(BlockOp block, const AlignmentAnalysis &alignment, Scalars &scalars);
/// The same for `tile.sizing_bound`.
std::optional<unsigned> requireSizingBound(BlockOp block, const AlignmentAnalysis &alignment,
                                           Scalars &scalars);

} // namespace heddle::tile
