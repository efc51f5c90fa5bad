// What a caller must know to launch a kernel.
#pragma once

#include "compiler/driver/Reporter.h"

namespace heddle {

/// Reads a kernel at the thread level, and removes the attributes that carried the facts there.
FailureOr<CompiledKernel> takeSignature(gpu::GPUFuncOp kernel, const Reporter &reporter);

} // namespace heddle
