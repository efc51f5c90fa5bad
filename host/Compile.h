// From a user's file to a bundle.
#pragma once

#include "compiler/driver/Compiler.h"
#include "host/Failure.h"

namespace heddle::host {

/// The canonical name of a target. Refuses one that Heddle does not have.
std::string resolveTarget(std::string_view name);

/// The level at which to stop for `--emit kind`. A binary is assembled from the last.
Level levelToEmit(std::string_view kind);

/// Throws the compiler's errors. If HEDDLE_DUMP is set, saves each level that was reached there.
CompileResult compileSource(std::string_view source, const std::string &fileName,
                            CompileOptions options);

/// `image` holds the assembly of these kernels.
runtime::Bundle bundleCompiled(std::span<const CompiledKernel> kernels, const std::string &target,
                               runtime::Image image);

/// Wraps PTX from any compiler. Its target is the one that the text names.
runtime::Bundle bundlePtx(const std::string &ptx, const std::string &fileName);

} // namespace heddle::host
