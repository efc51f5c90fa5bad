// What the APIs of CUDA's driver and of HIP have in common.
#pragma once

#include "runtime/Device.h"

namespace heddle::runtime::gpu {

using Result = int;
using ModuleHandle = struct OpaqueModule *;
using FunctionHandle = struct OpaqueFunction *;
using PoolHandle = struct OpaquePool *;
using GraphHandle = struct OpaqueGraph *;
using NodeHandle = struct OpaqueNode *;
using ExecutableHandle = struct OpaqueExecutable *;

/// HIP has the first two.
enum class FunctionAttribute : int {
  LocalBytes = 3,
  Registers = 4,
  MaxDynamicSharedBytes = 8,
  ClusterWidth = 11,
  AllowsLargeClusters = 14
};
enum class PointerAttribute : int { DevicePointer = 3 };
enum class PoolAttribute : int { ReleaseThreshold = 4 };

/// `CUmemPoolProps` and `hipMemPoolProps`, for a GPU's own memory.
struct alignas(8) PoolProperties {
  int allocationType = 1, handleTypes = 0, locationType = 1, device = 0;
  std::array<std::byte, 72> rest = {};
};

/// A function of a driver, which cannot be called without its result being checked.
template <Status (*Check)(Result, const char *), typename... Parameters>
struct CheckedEntry {
  const char *symbol;
  Result (*address)(Parameters...) = nullptr;

  Status operator()(Parameters... arguments) const { return Check(address(arguments...), symbol); }
};

} // namespace heddle::runtime::gpu
