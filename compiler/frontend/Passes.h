#pragma once

#include "compiler/Upstream.h"

namespace heddle::frontend {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/frontend/Passes.h.inc"

/// Whether the module is work for `import-tensors`.
bool isTensorProgram(ModuleOp module);
/// Whether it is work for `launch-loops`.
bool isLoopProgram(ModuleOp module);

/// The function of that name; without one, the only public function, or else `main`. If there is
/// none, this reports it and gives null.
func::FuncOp findEntry(ModuleOp module, StringRef name);

/// StableHLO spells a boolean constant in hex with a byte for each element, where MLIR's parser
/// expects a bit. Rewrites those in a file's text, and keeps every line and column.
void packBooleanConstants(std::string &text);
/// Puts the kernel of each Pallas call beside the program's functions, for `import-tensors`.
/// `toTiles` reads and imports Triton's IR.
LogicalResult readPallasKernels(ModuleOp module,
                                function_ref<OwningOpRef<ModuleOp>(StringRef)> toTiles);

} // namespace heddle::frontend
