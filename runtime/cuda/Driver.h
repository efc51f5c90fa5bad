// The functions that Heddle calls of the CUDA driver alone.
#pragma once

#include "runtime/gpu/Driver.h"

namespace heddle::runtime::cuda {

using namespace gpu;
using Context = struct OpaqueContext *;

enum class DeviceAttribute : int {
  MultiprocessorCount = 16,
  CapabilityMajor = 75,
  CapabilityMinor = 76,
  MaxSharedBytesByOptIn = 97,
  MemoryPoolsSupported = 115,
};
enum class JitOption : int { ErrorLog = 5, ErrorLogBytes = 6 };
enum class TensorMapType : int { Uint8 = 0, Uint16 = 1, Uint32 = 2, Uint64 = 4, PaddedFp4 = 14 };
enum class TensorMapPromotion : int { L2By128 = 2 };

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
struct KernelNode {
  FunctionHandle function;
  std::array<uint32_t, 3> grid, block;
  uint32_t sharedBytes;
  void **parameters;
  std::array<void *, 3> rest = {};
};

struct Driver : CommonDriver {
  Entry<int *> getVersion{*this, "cuDriverGetVersion"};
  Entry<Result, const char **> getErrorName{*this, "cuGetErrorName"};
  Entry<Result, const char **> getErrorString{*this, "cuGetErrorString"};

  Entry<int *, int> deviceGet{*this, "cuDeviceGet"};
  Entry<char *, int, int> deviceGetName{*this, "cuDeviceGetName"};
  Entry<int *, DeviceAttribute, int> deviceGetAttribute{*this, "cuDeviceGetAttribute"};

  Entry<Context *, int> primaryContextRetain{*this, "cuDevicePrimaryCtxRetain"};
  Entry<int> primaryContextRelease{*this, "cuDevicePrimaryCtxRelease_v2"};
  Entry<Context *> contextGetCurrent{*this, "cuCtxGetCurrent"};
  Entry<int *> contextGetDevice{*this, "cuCtxGetDevice"};
  Entry<Context> contextPush{*this, "cuCtxPushCurrent_v2"};
  Entry<Context *> contextPop{*this, "cuCtxPopCurrent_v2"};

  Entry<ModuleHandle *, const void *, unsigned, JitOption *, void **> moduleLoad{
      *this, "cuModuleLoadDataEx"};
  Entry<FunctionHandle, FunctionAttribute, int> functionSetAttribute{*this, "cuFuncSetAttribute"};

  /// Drivers before CUDA 12 lack it, and have no GPU that could use it.
  SharedLibrary optional = *this;
  /// After the address: extents, strides, the box, steps, interleave, swizzle, promotion and fill.
  Entry<TensorMap *, TensorMapType, uint32_t, uint64_t, const uint64_t *, const uint64_t *,
        const uint32_t *, const uint32_t *, int, int, TensorMapPromotion, int>
      encodeTensorMap{optional, "cuTensorMapEncodeTiled"};
};

} // namespace heddle::runtime::cuda
