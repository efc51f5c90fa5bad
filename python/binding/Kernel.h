// A loaded function that takes Python's values.
#pragma once

#include "host/Failure.h"
#include "runtime/Program.h"

#include <nanobind/nanobind.h>

namespace heddle::python {

/// Python sees `KernelFault` for this, and `CompileError` for any other failure.
struct LaunchFailure : host::Failure {
  explicit LaunchFailure(const host::Failure &failure) : host::Failure(failure) {}
};

class Kernel {
public:
  Kernel(std::shared_ptr<runtime::Device> device, runtime::Bundle bundle, const std::string &entry);

  /// An argument is a number, the `bytes` of one, or a `heddle._memory.Memory`.
  void launch(std::array<int64_t, 3> grid, std::array<int64_t, 3> block, int64_t sharedBytes,
              uintptr_t stream, const nanobind::list &values) const;

  /// Registers and bytes of local memory, per thread.
  std::pair<uint32_t, uint32_t> usage() const;

private:
  std::shared_ptr<runtime::Device> device;
  std::unique_ptr<runtime::Program> program;
  const runtime::Function *function = nullptr;
};

} // namespace heddle::python
