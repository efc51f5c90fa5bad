#pragma once

#include "compiler/plan/ir/Plan.h"
#include "compiler/tensor/ir/Fused.h"
#include "compiler/tile/ir/Kernel.h"

namespace heddle::fused {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/tensor/Passes.h.inc"
} // namespace heddle::fused
