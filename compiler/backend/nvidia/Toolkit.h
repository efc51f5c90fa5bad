// The two pieces of NVIDIA's toolkit that Heddle can use: ptxas and libdevice. Both are optional.
#pragma once

#include "runtime/Device.h"

#include <vector>

namespace heddle::nvidia {

/// Looks in this order: `$HEDDLE_PTXAS` or `$HEDDLE_LIBDEVICE`; the toolkit at `$CUDA_HOME`,
/// `$CUDA_PATH`, around the `ptxas` on `$PATH`, or at /usr/local/cuda; then `tritonPackages`, which
/// are folders of Triton's Python package. A path is empty if nothing was found.
struct Toolkit {
  explicit Toolkit(const std::vector<std::string> &tritonPackages);

  /// Runs ptxas. Its warnings are appended to `warnings`.
  runtime::Status assemble(std::string_view ptx, std::string_view target, std::string &cubin,
                           std::string &warnings) const;

  std::string ptxas;
  std::string libdevice;
};

} // namespace heddle::nvidia
