// What a launch must know of a kernel.
#pragma once

#include "compiler/plan/steps/WriteSteps.h"

namespace heddle {

/// Reads a kernel at the thread level, and removes the attributes that carried the facts there.
plan::KernelInfo takeSignature(gpu::GPUFuncOp kernel);

} // namespace heddle
