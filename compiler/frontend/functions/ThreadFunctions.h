// The escape hatch: functions in MLIR or LLVM IR that each thread of a Triton kernel calls.
//
// In Triton's IR, one is a `tt.func` without a body:
//
//     tt.func private @f(tensor<512xf32>) -> tensor<512xf32> attributes {
//         heddle.source = "func.func @g(...) ...", heddle.file = "g.mlir", heddle.entry = "g"}
//
// The text travels down the levels unread, and is compiled once the kernel is in LLVM's dialect.
#pragma once

#include "compiler/Upstream.h"

namespace heddle::frontend {

/// Null if the text is neither MLIR nor LLVM IR. The last error that it reports is at `user`.
OwningOpRef<ModuleOp> parseThreadSource(StringRef text, StringRef file, Location user);

/// Turns each call of such a function into a `tile.thread_call`.
LogicalResult importThreadCalls(ModuleOp module);

} // namespace heddle::frontend
