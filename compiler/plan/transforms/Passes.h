#pragma once

#include "compiler/plan/ir/Plan.h"

namespace heddle::plan {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/plan/transforms/Passes.h.inc"
} // namespace heddle::plan
