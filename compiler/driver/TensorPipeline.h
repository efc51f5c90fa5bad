// The passes of the tensor level, in order.
#pragma once

#include "compiler/driver/Compiler.h"

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace heddle {

/// From the function that `import-tensors` leaves, to tile kernels and the `plan.func` that
/// launches them. `choices` gets what a tuner could try.
void addTensorPasses(mlir::OpPassManager &passes, const CompileOptions &options,
                     std::vector<KernelChoice> *choices = nullptr);
/// Each of those passes, and `tensor-pipeline`, for `heddle-opt`.
void registerTensorPasses();

} // namespace heddle
