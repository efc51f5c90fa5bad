// The functions that Heddle calls of HIP alone.
#pragma once

#include "runtime/gpu/Driver.h"

namespace heddle::runtime::hip {

using namespace gpu;

/// `hipKernelNodeParams`.
struct KernelNode {
  std::array<uint32_t, 3> block;
  void **extras;
  FunctionHandle function;
  std::array<uint32_t, 3> grid;
  void **parameters;
  uint32_t sharedBytes;
};

/// `hipDeviceProp_t`, in the layout that HIP 6.0 fixed.
struct alignas(8) Properties {
  std::array<char, 256> name;
  std::array<std::byte, 132> afterName;
  int multiprocessors;
  std::array<std::byte, 352> afterMultiprocessors;
  int hasPools;
  std::array<std::byte, 412> afterPools;
  /// With its features, as in "gfx942:sramecc+:xnack-".
  std::array<char, 256> architecture;
  std::array<std::byte, 56> afterArchitecture;
};

struct Library : CommonDriver {
  Entry<int *> getDevice{*this, "hipGetDevice"};
  Entry<int> setDevice{*this, "hipSetDevice"};
  Entry<Properties *, int> getProperties{*this, "hipGetDevicePropertiesR0600"};
  Entry<ModuleHandle *, const void *> moduleLoad{*this, "hipModuleLoadData"};
  Entry<> deviceSynchronize{*this, "hipDeviceSynchronize"};
  Entry<> takeLastError{*this, "hipGetLastError"};
};

} // namespace heddle::runtime::hip
