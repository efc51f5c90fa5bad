// The rewrites that fusion is made of.
#pragma once

#include "compiler/tensor/analysis/Nest.h"

namespace heddle::fused {

/// Replaces a load of a map's result by that map's body, or a load of a reshape by one of its
/// source. The map around it then needs tidying.
void inlineLoad(LoadOp load);

/// Inlines the loads that `wants` accepts, and then those that they bring, as far as the map stays
/// of a size that compiles quickly. Leaves it tidy.
void inlineAll(MapOp map, function_ref<bool(LoadOp, Dependence &)> wants);
/// Whether it reads at the indices of the loops around it, with no guard.
bool isDirect(LoadOp load);
/// Whether the map is arithmetic on such loads. To inline it leaves no index to simplify.
bool isPlain(MapOp map);
/// Keeps one of the loads that a kernel makes of the same element.
void mergeEqual(SmallVectorImpl<LoadOp> &loads);
/// Whether a kernel is small enough to take more. This bounds its compile time and its parameters.
bool hasRoom(MapOp kernel);

/// Replaces two maps of one shape by one in front of `place`. The second may read the first's
/// results at its own indices.
MapOp mergeMaps(MapOp first, MapOp second, Operation *place);
/// Makes one loop of a map's two reductions, which have one extent and do not need each other.
void fuseReductions(MapOp map);
/// Replaces a map by a reshape of one in which a dimension is two, the second of extent `inner`.
void splitDimension(MapOp map, unsigned dim, int64_t inner);

/// Simplifies indices, drops the guards that always hold, moves each op out of the loops that it
/// does not vary with, and keeps one of equal ops. Every map is tidy between passes.
void tidy(MapOp map);

} // namespace heddle::fused
