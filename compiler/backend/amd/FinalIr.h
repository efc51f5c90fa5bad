// From a `gpu.module` in the LLVM and ROCDL dialects to the LLVM IR that a bundle keeps.
#pragma once

#include "compiler/backend/Backend.h"

namespace heddle::amd {

LogicalResult emitFinalIr(gpu::GPUModuleOp module, const Chip &chip, const CodeOptions &options,
                          std::string &text);

} // namespace heddle::amd
