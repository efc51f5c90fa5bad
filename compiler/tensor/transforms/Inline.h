// The two rewrites that fusion is made of.
#pragma once

#include "compiler/tensor/analysis/Nest.h"

namespace heddle::fused {

/// Replaces a load of a map's result by that map's body, or a load of a reshape by one of its
/// source. The map around it then needs tidying.
void inlineLoad(LoadOp load);

/// Simplifies indices, drops the guards that always hold, moves each op out of the loops that it
/// does not vary with, and keeps one of equal ops. Every map is tidy between passes.
void tidy(MapOp map);

} // namespace heddle::fused
