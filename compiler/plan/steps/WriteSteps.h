// From a module's `plan.func`s to the functions of a bundle.
#pragma once

#include "compiler/Upstream.h"
#include "compiler/plan/steps/StepWriter.h"

namespace heddle::plan {

struct Linkage {
  /// Those of the first image.
  ArrayRef<KernelInfo> kernels;
  /// A kernel's name in its image.
  function_ref<std::string(StringRef)> symbolOf;
  /// "file:line:col".
  function_ref<std::string(Location)> place;
};

/// The bytes that a launch passes for a value of this type.
uint32_t operandBytes(Type type);

/// Adds the functions, their constants, and an empty image for each deferred kernel.
LogicalResult writeSteps(ModuleOp module, const Linkage &linkage, runtime::TargetCode &code);

} // namespace heddle::plan
