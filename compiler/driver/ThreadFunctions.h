// Compiles the users' functions that a kernel's threads call, beside that kernel.
#pragma once

#include "compiler/Upstream.h"

namespace heddle {

/// Replaces each declaration that carries its source. `kernels` must be in LLVM's dialect, and
/// `lower` must take a module with a hand-written `gpu.module` there. `accepts` sees it first, and
/// reports what it refuses.
LogicalResult linkThreadFunctions(gpu::GPUModuleOp kernels,
                                  function_ref<bool(gpu::GPUModuleOp)> accepts,
                                  function_ref<void(OpPassManager &)> lower);

} // namespace heddle
