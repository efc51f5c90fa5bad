// From a `gpu.module` in the LLVM and NVVM dialects to PTX.
#pragma once

#include "compiler/backend/Backend.h"

namespace heddle::nvidia {

/// In inline assembly, this and a number move what follows to that line of the current file.
constexpr StringLiteral lineMark = "// heddle.line ";

/// Writes optimised LLVM IR, PTX or both; either may be null.
LogicalResult emitPtx(gpu::GPUModuleOp module, const Chip &chip, const CodeOptions &options,
                      std::string *llvmIr, std::string *ptx);

} // namespace heddle::nvidia
