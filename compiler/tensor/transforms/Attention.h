// Finds attention by what it computes, however the program spells it.
#pragma once

#include "compiler/tensor/analysis/Nest.h"

namespace heddle::fused {

/// Tries, on a copy of a product's map, whether the factor that does not vary with `ofValues` is a
/// softmax of another product. If it is, the map then holds a `fused.attend`, and loads neither the
/// scores nor the weights.
void tryAttention(MapOp map, Variables ofValues);

/// Turns a mask that hides the keys past a diagonal into the op's limit.
void limitKeys(AttendOp attend);

} // namespace heddle::fused
