// The part of HIP's API that Heddle calls. It is declared here, and found with `dlopen`, so that
// neither building nor loading Heddle needs ROCm.
#pragma once

#include "runtime/gpu/Entry.h"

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

/// Turns a return code into a status. A kernel's fault is `Fault`, whichever call reports it.
Status check(Result result, const char *function);

/// Notes a function that the library lacks.
void *findSymbol(const char *symbol);

template <typename... Parameters>
struct Entry : CheckedEntry<check, Parameters...> {
  explicit Entry(const char *symbol)
      : CheckedEntry<check, Parameters...>{
            symbol, reinterpret_cast<Result (*)(Parameters...)>(findSymbol(symbol))} {}
};

struct Library {
  Entry<unsigned> init{"hipInit"};
  Entry<int *> getDevice{"hipGetDevice"};
  Entry<int> setDevice{"hipSetDevice"};
  Entry<Properties *, int> getProperties{"hipGetDevicePropertiesR0600"};

  Entry<ModuleHandle *, const void *> moduleLoad{"hipModuleLoadData"};
  Entry<ModuleHandle> moduleUnload{"hipModuleUnload"};
  Entry<FunctionHandle *, ModuleHandle, const char *> moduleGetFunction{"hipModuleGetFunction"};
  Entry<int *, FunctionAttribute, FunctionHandle> functionGetAttribute{"hipFuncGetAttribute"};
  /// The grid, the block, the shared bytes, the stream, the parameters, and no extras.
  Entry<FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
        void *, void **, void **>
      launchKernel{"hipModuleLaunchKernel"};
  Entry<FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
        void *, void **>
      launchCooperative{"hipModuleLaunchCooperativeKernel"};

  Entry<uint64_t *, size_t> allocate{"hipMalloc"};
  Entry<uint64_t> free{"hipFree"};
  Entry<PoolHandle *, const PoolProperties *> poolCreate{"hipMemPoolCreate"};
  Entry<PoolHandle, PoolAttribute, void *> poolSetAttribute{"hipMemPoolSetAttribute"};
  Entry<PoolHandle> poolDestroy{"hipMemPoolDestroy"};
  Entry<uint64_t *, size_t, PoolHandle, void *> allocateOn{"hipMallocFromPoolAsync"};
  Entry<uint64_t, void *> freeOn{"hipFreeAsync"};
  Entry<void *, PointerAttribute, uint64_t> pointerGetAttribute{"hipPointerGetAttribute"};
  Entry<uint64_t, const void *, size_t, void *> copyIn{"hipMemcpyHtoDAsync"};
  Entry<void *, uint64_t, size_t, void *> copyOut{"hipMemcpyDtoHAsync"};
  Entry<uint64_t, uint64_t, size_t, void *> copyWithin{"hipMemcpyDtoDAsync"};
  Entry<uint64_t, unsigned char, size_t, void *> fill{"hipMemsetD8Async"};
  Entry<void *> streamSynchronize{"hipStreamSynchronize"};
  Entry<> deviceSynchronize{"hipDeviceSynchronize"};
  Entry<> takeLastError{"hipGetLastError"};

  Entry<void *, int *> streamIsCapturing{"hipStreamIsCapturing"};
  Entry<GraphHandle *, unsigned> graphCreate{"hipGraphCreate"};
  Entry<NodeHandle *, GraphHandle, const NodeHandle *, size_t, const KernelNode *> graphAdd{
      "hipGraphAddKernelNode"};
  Entry<ExecutableHandle *, GraphHandle, unsigned long long> graphInstantiate{
      "hipGraphInstantiateWithFlags"};
  Entry<ExecutableHandle, NodeHandle, const KernelNode *> graphUpdate{
      "hipGraphExecKernelNodeSetParams"};
  Entry<ExecutableHandle, void *> graphLaunch{"hipGraphLaunch"};
  Entry<ExecutableHandle> executableDestroy{"hipGraphExecDestroy"};
  Entry<GraphHandle> graphDestroy{"hipGraphDestroy"};
};

/// Loads and initialises HIP, once in a process.
Status loadLibrary();
/// Usable after `loadLibrary` has succeeded.
const Library &library();

} // namespace heddle::runtime::hip
