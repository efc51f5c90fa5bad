// From the bytes of a file to a module, within limits that keep the rest of the compiler safe.
#pragma once

#include "compiler/Upstream.h"

namespace heddle {

/// Reads and verifies MLIR, as text or bytecode. If it refuses, it reports why and gives null.
OwningOpRef<ModuleOp> readModule(StringRef source, StringRef fileName, MLIRContext &context);

} // namespace heddle
