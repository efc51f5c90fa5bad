#pragma once

#include "compiler/plan/ir/Plan.h"
#include "compiler/tensor/Tuning.h"
#include "compiler/tensor/ir/Fused.h"
#include "compiler/tile/ir/Kernel.h"

namespace heddle::fused {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/tensor/Passes.h.inc"

/// Also prefers what a tuner has found, and lists in `choices` what one could try.
std::unique_ptr<Pass> createChooseStrategies(ChooseStrategiesOptions options, TunedStrategies tuned,
                                             std::vector<KernelChoice> *choices);
} // namespace heddle::fused
