// The passes of each level, in order.
#pragma once

#include "compiler/driver/Compiler.h"

namespace mlir {
class DialectRegistry;
class OpPassManager;
} // namespace mlir

namespace heddle {

struct Chip;
class ThreadBackend;

/// The dialects that the compiler reads or makes, with the interfaces that its passes need.
void registerDialects(mlir::DialectRegistry &registry);
/// Whether one of those belongs to a vendor.
bool isVendorDialect(std::string_view name);
/// Every pass of ours, and each pipeline below under its own name, for `heddle-opt`.
void registerPasses();

void addTritonPasses(mlir::OpPassManager &passes, const CompileOptions &options);
/// From the function that `import-tensors` leaves, to tile kernels and the `plan.func` that
/// launches them. `choices` gets what a tuner could try.
void addTensorPasses(mlir::OpPassManager &passes, const CompileOptions &options,
                     std::vector<KernelChoice> *choices = nullptr);
/// From a function of parallel loops on memrefs to a `gpu.module` and a plan.
void addLoopPasses(mlir::OpPassManager &passes, const CompileOptions &options);
/// `asWritten` leaves out every schedule, and adds the passes for one that the author has made.
void addTilePasses(mlir::OpPassManager &passes, const CompileOptions &options,
                   bool asWritten = false);
/// For a `gpu.func` that a person wrote. Code from tiles needs none of them.
void addThreadPasses(mlir::OpPassManager &passes);
void addThreadToLLVMPasses(mlir::OpPassManager &passes, const ThreadBackend &backend,
                           const Chip &chip, bool fromTiles);

} // namespace heddle
