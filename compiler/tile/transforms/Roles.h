// Gives a producer or an issuer its own copy of a part of the kernel.
#pragma once

#include "compiler/tile/analysis/Slice.h"

namespace heddle::tile {

/// `role` stands directly in the kernel, and shares the allocations before it.
void copyToRole(Operation *role, int warps, const Slice &slice);

} // namespace heddle::tile
