// The launch plan of a single kernel: check what it was promised, and launch it.
#pragma once

#include "runtime/Bundle.h"

#include <optional>

namespace heddle::plan {

struct KernelSignature {
  struct Parameter {
    runtime::Parameter declared;
    /// Its size in the code. An array's dynamic extents follow it, 8 bytes each.
    uint32_t bytes = 8;
    /// What the kernel was promised of the integer, or of the address in bytes.
    int64_t divisibility = 1;
  };
  /// The name in the source, and the one in the image.
  std::string name, symbol;
  std::string location;
  std::vector<Parameter> parameters;
  /// Left to the caller if absent.
  std::optional<std::array<uint32_t, 3>> block;
  uint32_t dynamicSharedBytes = 0;
};

/// A bundle of one image, with a function for each of its kernels.
runtime::Bundle bundleKernels(std::string target, runtime::Image image,
                              std::span<const KernelSignature> kernels);

} // namespace heddle::plan
