// From a `gpu.module` in the LLVM and ROCDL dialects to the LLVM IR that a bundle keeps.
#pragma once

#include "compiler/Upstream.h"
#include "compiler/chip/Chip.h"

namespace heddle::amd {

struct IrOptions {
  /// The folder of ocml.bc and ockl.bc.
  std::string libraries;
  bool flushSubnormals = false;
  bool fromTiles = true;
  int maxRegisters = 0, wavesPerEu = 0;
};

LogicalResult emitFinalIr(gpu::GPUModuleOp module, const Chip &chip, const IrOptions &options,
                          std::string &text);

} // namespace heddle::amd
