// Moves ops later in their block. Whatever needs them goes along, and nothing moves past an op that
// could then no longer work in place.
#pragma once

#include "compiler/tensor/ir/Fused.h"

namespace heddle::fused {

/// Moves some ops, which stand in this order, to just before a later one that needs none of them.
/// Returns whether it could.
bool bringTogether(ArrayRef<Operation *> earlier, Operation *later);
/// The same, but to just after it.
bool moveAfter(Operation *earlier, Operation *later);

} // namespace heddle::fused
