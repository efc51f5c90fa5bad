// The part of the CUDA driver's API that Heddle calls. It is declared here, and found with
// `dlopen`, so that neither building nor loading Heddle needs CUDA.
#pragma once

#include "runtime/gpu/Entry.h"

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

/// Turns a return code into a status. A kernel's fault is `Fault`, whichever call reports it.
Status check(Result result, const char *function);

template <typename... Parameters>
using Entry = CheckedEntry<check, Parameters...>;

struct Driver {
  Entry<unsigned> init{"cuInit"};
  Entry<int *> getVersion{"cuDriverGetVersion"};
  Entry<Result, const char **> getErrorName{"cuGetErrorName"};
  Entry<Result, const char **> getErrorString{"cuGetErrorString"};

  Entry<int *, int> deviceGet{"cuDeviceGet"};
  Entry<char *, int, int> deviceGetName{"cuDeviceGetName"};
  Entry<int *, DeviceAttribute, int> deviceGetAttribute{"cuDeviceGetAttribute"};

  Entry<Context *, int> primaryContextRetain{"cuDevicePrimaryCtxRetain"};
  Entry<int> primaryContextRelease{"cuDevicePrimaryCtxRelease_v2"};
  Entry<Context *> contextGetCurrent{"cuCtxGetCurrent"};
  Entry<int *> contextGetDevice{"cuCtxGetDevice"};
  Entry<Context> contextPush{"cuCtxPushCurrent_v2"};
  Entry<Context *> contextPop{"cuCtxPopCurrent_v2"};

  Entry<ModuleHandle *, const void *, unsigned, JitOption *, void **> moduleLoad{
      "cuModuleLoadDataEx"};
  Entry<ModuleHandle> moduleUnload{"cuModuleUnload"};
  Entry<FunctionHandle *, ModuleHandle, const char *> moduleGetFunction{"cuModuleGetFunction"};
  Entry<int *, FunctionAttribute, FunctionHandle> functionGetAttribute{"cuFuncGetAttribute"};
  Entry<FunctionHandle, FunctionAttribute, int> functionSetAttribute{"cuFuncSetAttribute"};
  /// The grid, the block, the shared bytes, the stream, the parameters, and no extras.
  Entry<FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
        void *, void **, void **>
      launchKernel{"cuLaunchKernel"};
  Entry<FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
        void *, void **>
      launchCooperative{"cuLaunchCooperativeKernel"};

  Entry<uint64_t *, size_t> allocate{"cuMemAlloc_v2"};
  Entry<uint64_t> free{"cuMemFree_v2"};
  Entry<PoolHandle *, const PoolProperties *> poolCreate{"cuMemPoolCreate"};
  Entry<PoolHandle, PoolAttribute, void *> poolSetAttribute{"cuMemPoolSetAttribute"};
  Entry<PoolHandle> poolDestroy{"cuMemPoolDestroy"};
  Entry<uint64_t *, size_t, PoolHandle, void *> allocateOn{"cuMemAllocFromPoolAsync"};
  Entry<uint64_t, void *> freeOn{"cuMemFreeAsync"};
  Entry<void *, PointerAttribute, uint64_t> pointerGetAttribute{"cuPointerGetAttribute"};
  Entry<uint64_t, const void *, size_t, void *> copyIn{"cuMemcpyHtoDAsync_v2"};
  Entry<void *, uint64_t, size_t, void *> copyOut{"cuMemcpyDtoHAsync_v2"};
  Entry<uint64_t, uint64_t, size_t, void *> copyWithin{"cuMemcpyDtoDAsync_v2"};
  Entry<uint64_t, unsigned char, size_t, void *> fill{"cuMemsetD8Async"};
  Entry<void *> streamSynchronize{"cuStreamSynchronize"};

  Entry<void *, int *> streamIsCapturing{"cuStreamIsCapturing"};
  Entry<GraphHandle *, unsigned> graphCreate{"cuGraphCreate"};
  Entry<NodeHandle *, GraphHandle, const NodeHandle *, size_t, const KernelNode *> graphAdd{
      "cuGraphAddKernelNode_v2"};
  Entry<ExecutableHandle *, GraphHandle, unsigned long long> graphInstantiate{
      "cuGraphInstantiateWithFlags"};
  Entry<ExecutableHandle, NodeHandle, const KernelNode *> graphUpdate{
      "cuGraphExecKernelNodeSetParams_v2"};
  Entry<ExecutableHandle, void *> graphLaunch{"cuGraphLaunch"};
  Entry<ExecutableHandle> executableDestroy{"cuGraphExecDestroy"};
  Entry<GraphHandle> graphDestroy{"cuGraphDestroy"};
  bool hasGraphs = false;

  /// After the address: extents, strides, the box, steps, interleave, swizzle, promotion and fill.
  Entry<TensorMap *, TensorMapType, uint32_t, uint64_t, const uint64_t *, const uint64_t *,
        const uint32_t *, const uint32_t *, int, int, TensorMapPromotion, int>
      encodeTensorMap{"cuTensorMapEncodeTiled"};
};

/// Loads and initialises the driver, once in a process.
Status loadDriver();
/// Usable after `loadDriver` has succeeded.
const Driver &driver();

/// For destructors, which have no caller to tell: prints a failure, unless it only repeats that the
/// driver has shut down or that a kernel has faulted.
void reportCleanUp(Result result, const char *function);

} // namespace heddle::runtime::cuda
