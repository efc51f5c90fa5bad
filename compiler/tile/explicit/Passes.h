// The passes for kernels whose authors have scheduled them. See tile/ir/ExplicitOps.td.
#pragma once

#include "compiler/tile/ir/Explicit.h"

namespace heddle::tile {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/tile/explicit/Passes.h.inc"
} // namespace heddle::tile
