// NVIDIA's own header declares these functions, so this file also checks the runtime's copy of
// their names, signatures and constants.
#include "test/runtime/MockCuda.h"

#include "simulator/Simulator.h"
#include "test/runtime/MockGraph.h"

#include <algorithm>
#include <cstring>
#include <cuda.h>
#include <functional>
#include <iostream>
#include <map>
#include <mutex>
#include <utility>

using namespace heddle;

// NOLINTBEGIN(readability-identifier-naming): cuda.h chose these names.
struct CUctx_st {
  int capability;
  int sharedLimit;
};

struct CUfunc_st {
  CUmodule module;
  sim::EntryPoint entry;
  int allowedSharedBytes = 48 * 1024;
};

struct CUmod_st {
  CUcontext context;
  std::string text;
  std::unique_ptr<runtime::Module> loaded;
  std::vector<CUfunc_st> functions;
};

struct CUmemPoolHandle_st {
  uint64_t threshold = 0;
};
// NOLINTEND(readability-identifier-naming)

namespace {

const char *const otherCapability = std::getenv("MOCK_CUDA_CAPABILITY");
std::array<CUctx_st, 3> primaryContexts = {
    {{90, 227 * 1024},
     {otherCapability ? std::atoi(otherCapability) : 86, 99 * 1024},
     {75, 64 * 1024}}};
thread_local std::vector<CUcontext> contextStack;
std::recursive_mutex mutex;
bool initialized = false;
std::map<CUdeviceptr, size_t> allocations;
std::map<CUstream, std::vector<std::function<void()>>> queues;

sim::Simulator &simulator() {
  static sim::Simulator *instance = sim::createSimulator().release();
  return *instance;
}

void record(const std::string &event) {
  mock::state().events.push_back(event);
  if (std::getenv("MOCK_CUDA_TRACE"))
    std::cerr << "mock: " << event << "\n";
}

CUcontext current() { return contextStack.empty() ? nullptr : contextStack.back(); }

void drain(CUstream stream) {
  for (const std::function<void()> &work : std::exchange(queues[stream], {}))
    work();
}

void drainAll() {
  for (const auto &[stream, queue] : queues)
    drain(stream);
}

bool isAllocated(CUdeviceptr address, size_t bytes) {
  return std::ranges::any_of(allocations, [&](const auto &allocation) {
    return allocation.first <= address && address + bytes <= allocation.first + allocation.second;
  });
}

CUresult admit() {
  if (!initialized)
    return CUDA_ERROR_NOT_INITIALIZED;
  return ++mock::state().numCalls == mock::state().callToFail ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

CUresult admitInContext() {
  if (CUresult result = admit())
    return result;
  if (!current())
    return CUDA_ERROR_INVALID_CONTEXT;
  return mock::state().faulted ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

/// For what waits, or acts outside a stream's order.
CUresult admitOutsideCapture() {
  return mock::state().capturing ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : admitInContext();
}

CUresult allocate(CUdeviceptr *address, size_t bytes) {
  if (bytes == 0)
    return CUDA_ERROR_INVALID_VALUE;
  uint64_t allocated = 0;
  if (simulator().allocate(bytes, allocated).failed())
    return CUDA_ERROR_OUT_OF_MEMORY;
  allocations[ *address = allocated] = bytes;
  ++mock::state().numLiveObjects;
  return CUDA_SUCCESS;
}

bool release(CUdeviceptr address) {
  return allocations.erase(address) && !simulator().release(address).failed();
}

} // namespace

/// Holds for the rest of a function, since a driver takes calls from any thread.
#define LOCK_AT(line) std::scoped_lock lock##line(mutex)
#define LOCK(line) LOCK_AT(line)
#define REQUIRE(admission)                                                                         \
  LOCK(__LINE__);                                                                                  \
  if (CUresult result = (admission))                                                               \
  return result

mock::State &mock::state() {
  static State *instance = new State;
  return *instance;
}

CUresult cuInit(unsigned flags) {
  initialized = flags == 0;
  return initialized ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int *version) {
  *version = 13020;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  *name = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR_OTHER";
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char **description) {
  *description = "the mock driver refuses";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  REQUIRE(admit());
  const char *first = std::getenv("MOCK_CUDA_FIRST_GPU");
  *device = ordinal + (first ? std::stoi(first) : 0);
  return *device >= 0 && *device < std::ssize(primaryContexts) ? CUDA_SUCCESS
                                                               : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  REQUIRE(admit());
  std::snprintf(name, length, "Mock GPU %d", primaryContexts.at(device).capability);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  REQUIRE(admit());
  int capability = primaryContexts.at(device).capability;
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
    *value = capability / 10;
  else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
    *value = capability % 10;
  else if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
    *value = 132;
  else if (attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
    *value = primaryContexts.at(device).sharedLimit;
  else if (attribute == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)
    *value = capability >= 90;
  else
    return CUDA_ERROR_INVALID_VALUE;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  REQUIRE(admit());
  *context = &primaryContexts.at(device);
  ++mock::state().numLiveObjects;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) {
  --mock::state().numLiveObjects;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = current();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  REQUIRE(admitInContext());
  *device = static_cast<CUdevice>(current() - primaryContexts.data());
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  contextStack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  if (!(*context = current()))
    return CUDA_ERROR_INVALID_CONTEXT;
  contextStack.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned numOptions,
                            CUjit_option *options, void **values) {
  REQUIRE(admitInContext());
  std::string_view text = static_cast<const char *>(image);
  bool isCubin = text.starts_with("\177ELF");
  auto made = std::make_unique<CUmod_st>(current(), std::string(text.substr(isCubin ? 4 : 0)));
  std::string target;
  std::vector<sim::EntryPoint> entries;
  runtime::Status status = sim::describePtx({.name = "ptx", .text = made->text}, target, entries);
  if (!status.failed())
    status = simulator().load({target, "ptx", made->text}, made->loaded);
  if (status.failed()) {
    std::map<CUjit_option, void *> given;
    for (unsigned i = 0; i < numOptions; ++i)
      given[options[i]] = values[i];
    std::snprintf(static_cast<char *>(given[CU_JIT_ERROR_LOG_BUFFER]),
                  reinterpret_cast<size_t>(given[CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]), "%s",
                  status.message.c_str());
    return CUDA_ERROR_INVALID_PTX;
  }

  int wanted = std::stoi(target.substr(3)), capability = current()->capability;
  if (wanted > capability || (target.ends_with('a') && wanted != capability) ||
      (isCubin && wanted / 10 != capability / 10))
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
  for (const sim::EntryPoint &entry : entries)
    made->functions.push_back({made.get(), entry});
  record(isCubin ? "load cubin" : "load ptx");
  ++mock::state().numLiveObjects;
  *module = made.release();
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  LOCK(0);
  if (module->context != current())
    return CUDA_ERROR_INVALID_CONTEXT;
  drainAll();
  delete module;
  --mock::state().numLiveObjects;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  REQUIRE(admitInContext());
  for (CUfunc_st &candidate : module->functions) {
    if (candidate.entry.name == name) {
      *function = &candidate;
      return CUDA_SUCCESS;
    }
  }
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
  REQUIRE(admitInContext());
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    *value = function->allowedSharedBytes;
  else if (attribute == CU_FUNC_ATTRIBUTE_NUM_REGS)
    *value = 40;
  else if (attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)
    *value = 8;
  else if (attribute == CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH)
    *value = function->module->text.find(".reqnctapercluster 16") != std::string::npos ? 16 : 0;
  else
    return CUDA_ERROR_INVALID_VALUE;
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  REQUIRE(admitInContext());
  if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED && value == 1) {
    record("allow large clusters");
    return CUDA_SUCCESS;
  }
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value < 0 ||
      value > current()->sharedLimit)
    return CUDA_ERROR_INVALID_VALUE;
  record("allow " + std::to_string(value) + " shared bytes");
  function->allowedSharedBytes = value;
  return CUDA_SUCCESS;
}

static CUresult prepareLaunch(const CUDA_KERNEL_NODE_PARAMS &given, std::function<void()> &work) {
  REQUIRE(admitInContext());
  CUfunction function = given.func;
  void **parameters = given.kernelParams;
  if (function->module->context != current())
    return CUDA_ERROR_INVALID_HANDLE;
  if (given.extra || given.kern || !given.gridDimX || !given.gridDimY || !given.gridDimZ ||
      given.sharedMemBytes > static_cast<unsigned>(function->allowedSharedBytes))
    return CUDA_ERROR_INVALID_VALUE;

  std::vector<std::vector<std::byte>> copied;
  for (const sim::EntryPoint::Parameter &parameter : function->entry.parameters) {
    auto *bytes = static_cast<std::byte *>(*parameters++);
    copied.emplace_back(bytes, bytes + parameter.bytes);
  }
  work = [=] {
    std::vector<std::span<const std::byte>> arguments(copied.begin(), copied.end());
    std::vector<runtime::Region> regions;
    for (auto [address, bytes] : allocations)
      regions.push_back({address, bytes, "an allocation"});
    runtime::Launch launch{{given.gridDimX, given.gridDimY, given.gridDimZ},
                           {given.blockDimX, given.blockDimY, given.blockDimZ},
                           given.sharedMemBytes,
                           arguments,
                           regions};
    mock::state().faulted |=
        function->module->loaded->launch(function->entry.name, launch).failed();
  };
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ,
                        unsigned blockX, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                        CUstream stream, void **parameters, void **extra) {
  LOCK(0);
  std::function<void()> work;
  REQUIRE(prepareLaunch(
      {function, gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes, parameters, extra},
      work));
  record("launch on stream " + std::to_string(reinterpret_cast<uintptr_t>(stream)));
  queues[stream].push_back(work);
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus *status) {
  LOCK(0);
  *status =
      mock::state().capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned) {
  REQUIRE(admitInContext());
  *graph = reinterpret_cast<CUgraph>(new mock::Graph);
  ++mock::state().numLiveObjects;
  return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS *given) {
  LOCK(0);
  std::function<void()> work;
  REQUIRE(prepareLaunch(*given, work));
  *node = reinterpret_cast<CUgraphNode>(reinterpret_cast<mock::Graph *>(graph)->add(
      given->func, work, count ? reinterpret_cast<mock::Node *>(*after) : nullptr, count));
  return *node ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long) {
  REQUIRE(admitInContext());
  *executable =
      reinterpret_cast<CUgraphExec>(new mock::Graph(*reinterpret_cast<mock::Graph *>(graph)));
  ++mock::state().numLiveObjects;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *given) {
  LOCK(0);
  auto *own = reinterpret_cast<mock::Node *>(node);
  REQUIRE(own->function == given->func ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE);
  record("update node " + std::to_string(own->number));
  return prepareLaunch(*given, reinterpret_cast<mock::Graph *>(executable)->launches[own->number]);
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  REQUIRE(admitOutsideCapture());
  const auto &launches = reinterpret_cast<mock::Graph *>(executable)->launches;
  record("launch a graph of " + std::to_string(launches.size()));
  queues[stream].insert(queues[stream].end(), launches.begin(), launches.end());
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  LOCK(0);
  delete reinterpret_cast<mock::Graph *>(graph);
  --mock::state().numLiveObjects;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  LOCK(0);
  return cuGraphDestroy(reinterpret_cast<CUgraph>(executable));
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned gridX, unsigned gridY,
                                   unsigned gridZ, unsigned blockX, unsigned blockY,
                                   unsigned blockZ, unsigned sharedBytes, CUstream stream,
                                   void **parameters) {
  if (uint64_t{gridX} * gridY * gridZ * blockX * blockY * blockZ > 132 * 2048)
    return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
  record("keep all blocks resident");
  return cuLaunchKernel(function, gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes, stream,
                        parameters, nullptr);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  REQUIRE(admitOutsideCapture());
  return allocate(address, bytes);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *given) {
  REQUIRE(admitInContext());
  if (given->allocType != CU_MEM_ALLOCATION_TYPE_PINNED || given->maxSize != 0 ||
      given->location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
      primaryContexts.at(given->location.id).capability < 90)
    return CUDA_ERROR_NOT_SUPPORTED;
  *pool = new CUmemPoolHandle_st;
  ++mock::state().numLiveObjects;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
  REQUIRE(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? admit() : CUDA_ERROR_INVALID_VALUE);
  pool->threshold = *static_cast<cuuint64_t *>(value);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  delete pool;
  --mock::state().numLiveObjects;
  return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool pool, CUstream) {
  REQUIRE(admitInContext());
  if (bytes > pool->threshold)
    record("allocate what the pool gives back");
  return allocate(address, bytes);
}

CUresult cuMemFree(CUdeviceptr address) {
  LOCK(0);
  if (!current())
    return CUDA_ERROR_INVALID_CONTEXT;
  if (mock::state().capturing)
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  drainAll();
  if (!release(address))
    return CUDA_ERROR_INVALID_VALUE;
  --mock::state().numLiveObjects;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  LOCK(0);
  if (!current())
    return CUDA_ERROR_INVALID_CONTEXT;
  if (!allocations.contains(address))
    return CUDA_ERROR_INVALID_VALUE;
  queues[stream].emplace_back([=] { mock::state().faulted |= !release(address); });
  --mock::state().numLiveObjects;
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
  REQUIRE(admitInContext());
  if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER || !isAllocated(address, 1))
    return CUDA_ERROR_INVALID_VALUE;
  *static_cast<CUdeviceptr *>(value) = address;
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  REQUIRE(admitInContext());
  if (!isAllocated(to, bytes))
    return CUDA_ERROR_INVALID_VALUE;
  queues[stream].emplace_back([=] { std::memcpy(reinterpret_cast<void *>(to), from, bytes); });
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  REQUIRE(admitInContext());
  if (!isAllocated(from, bytes))
    return CUDA_ERROR_INVALID_VALUE;
  queues[stream].emplace_back([=] { std::memcpy(to, reinterpret_cast<void *>(from), bytes); });
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  REQUIRE(isAllocated(to, bytes) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE);
  return cuMemcpyDtoHAsync(reinterpret_cast<void *>(to), from, bytes, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t bytes, CUstream stream) {
  REQUIRE(admitInContext());
  if (!isAllocated(to, bytes))
    return CUDA_ERROR_INVALID_VALUE;
  queues[stream].emplace_back([=] { std::memset(reinterpret_cast<void *>(to), byte, bytes); });
  return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank,
                                void *address, const cuuint64_t *extents, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  REQUIRE(admitInContext());
  if (current()->capability < 90)
    return CUDA_ERROR_NOT_SUPPORTED;
  std::map<CUtensorMapDataType, uint32_t> sizes = {{CU_TENSOR_MAP_DATA_TYPE_UINT8, 1},
                                                   {CU_TENSOR_MAP_DATA_TYPE_UINT16, 2},
                                                   {CU_TENSOR_MAP_DATA_TYPE_UINT32, 4},
                                                   {CU_TENSOR_MAP_DATA_TYPE_UINT64, 8}};
  std::map<CUtensorMapSwizzle, uint32_t> spans = {{CU_TENSOR_MAP_SWIZZLE_NONE, 0},
                                                  {CU_TENSOR_MAP_SWIZZLE_32B, 32},
                                                  {CU_TENSOR_MAP_SWIZZLE_64B, 64},
                                                  {CU_TENSOR_MAP_SWIZZLE_128B, 128}};
  if (reinterpret_cast<uintptr_t>(map) % 64 != 0 || rank < 1 || rank > 5 || !sizes.contains(type) ||
      !spans.contains(swizzle) || interleave != CU_TENSOR_MAP_INTERLEAVE_NONE ||
      promotion > CU_TENSOR_MAP_L2_PROMOTION_L2_256B || fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE ||
      std::count(steps, steps + rank, 1) != rank)
    return CUDA_ERROR_INVALID_VALUE;
  runtime::TensorView view{.address = reinterpret_cast<uint64_t>(address),
                           .elementBytes = sizes[type],
                           .rank = rank,
                           .swizzleBytes = spans[swizzle]};
  std::copy_n(extents, rank, view.extents.begin());
  std::copy_n(strides, rank - 1, view.strides.begin() + 1);
  std::copy_n(box, rank, view.box.begin());
  record("encode a tensor map");
  // The simulator holds the view to the documented limits.
  return simulator().encodeTensorMap(view, *reinterpret_cast<runtime::TensorMap *>(map)).failed()
             ? CUDA_ERROR_INVALID_VALUE
             : CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  LOCK(0);
  if (std::getenv("MOCK_CUDA_TRACE_WAITS"))
    record("wait");
  if (!mock::state().capturing)
    drain(stream);
  return admitOutsideCapture();
}
