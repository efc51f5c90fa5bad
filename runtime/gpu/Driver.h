// What the APIs of CUDA's driver and of HIP have in common. They are declared here, and found with
// `dlopen`, so that neither building nor loading Heddle needs CUDA or ROCm.
#pragma once

#include "runtime/Device.h"

#include <dlfcn.h>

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

/// A vendor's library, whose functions return zero for success.
struct SharedLibrary {
  void *handle;
  /// Turns any other result into a status.
  Status (*explain)(const SharedLibrary &library, Result result, const char *function);
  bool isHip = false;
  /// The first of its entries that it lacks, if any.
  const char *missing = nullptr;
};

/// One function of a library, which cannot be called without its result being checked.
template <typename... Parameters>
struct Entry {
  Entry(SharedLibrary &library, const char *name, const char *nameInHip = nullptr)
      : library(library), symbol(library.isHip && nameInHip ? nameInHip : name),
        address(reinterpret_cast<Result (*)(Parameters...)>(dlsym(library.handle, symbol))) {
    if (!address && !library.missing)
      library.missing = symbol;
  }

  Status operator()(Parameters... arguments) const {
    Result result = address(arguments...);
    return result == 0 ? Status() : library.explain(library, result, symbol);
  }

  const SharedLibrary &library;
  const char *symbol;
  Result (*address)(Parameters...);
};

/// A driver may lack these. A launch is a pointer to the vendor's `KernelNode`.
struct Graphs : SharedLibrary {
  Entry<void *, int *> isCapturing{*this, "cuStreamIsCapturing", "hipStreamIsCapturing"};
  Entry<GraphHandle *, unsigned> create{*this, "cuGraphCreate", "hipGraphCreate"};
  Entry<NodeHandle *, GraphHandle, const NodeHandle *, size_t, const void *> add{
      *this, "cuGraphAddKernelNode_v2", "hipGraphAddKernelNode"};
  Entry<ExecutableHandle *, GraphHandle, unsigned long long> instantiate{
      *this, "cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags"};
  Entry<ExecutableHandle, NodeHandle, const void *> update{
      *this, "cuGraphExecKernelNodeSetParams_v2", "hipGraphExecKernelNodeSetParams"};
  Entry<ExecutableHandle, void *> launch{*this, "cuGraphLaunch", "hipGraphLaunch"};
  Entry<ExecutableHandle> executableDestroy{*this, "cuGraphExecDestroy", "hipGraphExecDestroy"};
  Entry<GraphHandle> destroy{*this, "cuGraphDestroy", "hipGraphDestroy"};
};

struct CommonDriver : SharedLibrary {
  Graphs graphs{{*this}};
  Entry<unsigned> init{*this, "cuInit", "hipInit"};

  Entry<ModuleHandle> moduleUnload{*this, "cuModuleUnload", "hipModuleUnload"};
  Entry<FunctionHandle *, ModuleHandle, const char *> moduleGetFunction{
      *this, "cuModuleGetFunction", "hipModuleGetFunction"};
  Entry<int *, FunctionAttribute, FunctionHandle> functionGetAttribute{*this, "cuFuncGetAttribute",
                                                                       "hipFuncGetAttribute"};
  /// The grid, the block, the shared bytes, the stream, the parameters, and any extras.
  template <typename... Extras>
  using Launcher = Entry<FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                         unsigned, void *, void **, Extras...>;
  Launcher<void **> launchKernel{*this, "cuLaunchKernel", "hipModuleLaunchKernel"};
  Launcher<> launchCooperative{*this, "cuLaunchCooperativeKernel",
                               "hipModuleLaunchCooperativeKernel"};

  Entry<uint64_t *, size_t> allocate{*this, "cuMemAlloc_v2", "hipMalloc"};
  Entry<uint64_t> free{*this, "cuMemFree_v2", "hipFree"};
  Entry<PoolHandle *, const PoolProperties *> poolCreate{*this, "cuMemPoolCreate",
                                                         "hipMemPoolCreate"};
  Entry<PoolHandle, PoolAttribute, void *> poolSetAttribute{*this, "cuMemPoolSetAttribute",
                                                            "hipMemPoolSetAttribute"};
  Entry<PoolHandle> poolDestroy{*this, "cuMemPoolDestroy", "hipMemPoolDestroy"};
  Entry<uint64_t *, size_t, PoolHandle, void *> allocateOn{*this, "cuMemAllocFromPoolAsync",
                                                           "hipMallocFromPoolAsync"};
  Entry<uint64_t, void *> freeOn{*this, "cuMemFreeAsync", "hipFreeAsync"};
  Entry<void *, PointerAttribute, uint64_t> pointerGetAttribute{*this, "cuPointerGetAttribute",
                                                                "hipPointerGetAttribute"};
  Entry<uint64_t, const void *, size_t, void *> copyIn{*this, "cuMemcpyHtoDAsync_v2",
                                                       "hipMemcpyHtoDAsync"};
  Entry<void *, uint64_t, size_t, void *> copyOut{*this, "cuMemcpyDtoHAsync_v2",
                                                  "hipMemcpyDtoHAsync"};
  Entry<uint64_t, uint64_t, size_t, void *> copyWithin{*this, "cuMemcpyDtoDAsync_v2",
                                                       "hipMemcpyDtoDAsync"};
  Entry<uint64_t, unsigned char, size_t, void *> fill{*this, "cuMemsetD8Async", "hipMemsetD8Async"};
  Entry<void *> streamSynchronize{*this, "cuStreamSynchronize", "hipStreamSynchronize"};
};

} // namespace heddle::runtime::gpu
