#pragma once

#include "compiler/tile/ir/Kernel.h"

namespace heddle::tile {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/tile/transforms/Passes.h.inc"
} // namespace heddle::tile
