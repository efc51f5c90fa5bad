// From a `gpu.module` in the LLVM and NVVM dialects to PTX.
#pragma once

#include "compiler/Upstream.h"
#include "compiler/chip/Chip.h"

namespace heddle::nvidia {

/// In inline assembly, this and a number move what follows to that line of the current file.
constexpr StringLiteral lineMark = "// heddle.line ";

struct PtxOptions {
  std::string libdevice;
  bool flushSubnormals = false;
  /// Triton flushes them inside libdevice, and only there.
  bool flushInLibdevice = false;
  /// Code from tiles is already unrolled and vectorised, and needs few of LLVM's passes.
  bool fromTiles = true;
  int maxRegisters = 0;
};

/// Writes optimised LLVM IR, PTX or both; either may be null.
LogicalResult emitPtx(gpu::GPUModuleOp module, const Chip &chip, const PtxOptions &options,
                      std::string *llvmIr, std::string *ptx);

} // namespace heddle::nvidia
