#pragma once

#include "compiler/Upstream.h"

namespace heddle::frontend {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/frontend/Passes.h.inc"

/// Whether the module is work for `import-tensors`.
bool isTensorProgram(ModuleOp module);

/// StableHLO spells a boolean constant in hex with a byte for each element, where MLIR's parser
/// expects a bit. Rewrites those in a file's text, and keeps every line and column.
void packBooleanConstants(std::string &text);
} // namespace heddle::frontend
