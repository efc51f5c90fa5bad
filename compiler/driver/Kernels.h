// What the driver does to kernels between pipelines.
#pragma once

#include "compiler/plan/steps/WriteSteps.h"

namespace heddle {

/// Gives each tile or thread kernel a `plan.func` of its own name, unless the module has plans.
/// That checks what the kernel was promised, and launches it on the caller's grid.
LogicalResult addKernelEntries(ModuleOp module);

/// Reads what a launch must know of a kernel, and removes the attributes that carried those facts
/// to the thread level.
plan::KernelInfo takeSignature(gpu::GPUFuncOp kernel);

/// Compiles the users' functions that a kernel's threads call: it replaces each declaration that
/// carries its source. `kernels` must be in LLVM's dialect, and `lower` must take a hand-written
/// `gpu.module` there, or report why it cannot.
LogicalResult linkThreadFunctions(gpu::GPUModuleOp kernels,
                                  function_ref<bool(gpu::GPUModuleOp)> lower);

} // namespace heddle
