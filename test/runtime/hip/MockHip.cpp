// AMD's own header declares these functions, so this file also checks the runtime's copy of their
// names, signatures and constants.
#include "test/runtime/hip/MockHip.h"

#include "runtime/Bundle.h"
#include "simulator/Simulator.h"
#include "test/runtime/MockGraph.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <hip/hip_runtime_api.h>
#include <sstream>
#include <utility>

using namespace heddle;
using mock::hipState;

// NOLINTBEGIN(readability-identifier-naming): HIP's header chose these names.
struct ihipModuleSymbol_t {
  hipModule_t module;
  sim::EntryPoint entry;
};

struct ihipModule_t {
  int device;
  std::unique_ptr<runtime::Module> loaded;
  std::vector<ihipModuleSymbol_t> functions;
  int numQueued = 0;
};

struct ihipMemPoolHandle_t {
  uint64_t threshold = 0;
};
// NOLINTEND(readability-identifier-naming)

namespace {

thread_local int current = 0;
thread_local hipError_t lastError = hipSuccess;
std::map<uint64_t, size_t> allocations;
std::map<hipStream_t, std::vector<std::function<void()>>> queues;

sim::Simulator &simulator() {
  static sim::Simulator *instance = sim::createSimulator().release();
  return *instance;
}

bool exists(int device) { return device >= 0 && device < std::ssize(hipState().chips); }
bool hasPools(int device) { return hipState().chips[device].starts_with("gfx9"); }

void drain(hipStream_t stream) {
  for (const std::function<void()> &work : std::exchange(queues[stream], {}))
    work();
}

bool isAllocated(const void *pointer, size_t bytes) {
  auto address = reinterpret_cast<uint64_t>(pointer);
  return std::ranges::any_of(allocations, [&](const auto &allocation) {
    return allocation.first <= address && address + bytes <= allocation.first + allocation.second;
  });
}

hipError_t admit() {
  if (++hipState().numCalls == hipState().callToFail)
    return hipErrorUnknown;
  return hipState().faulted ? hipErrorIllegalAddress : hipSuccess;
}

bool release(void *pointer) {
  auto address = reinterpret_cast<uint64_t>(pointer);
  return allocations.erase(address) && !simulator().release(address).failed();
}

/// Empty if the code object is not known.
std::string llvmIrOf(const char *codeObject) {
  const char *folder = std::getenv("MOCK_HIP_BUNDLES");
  if (!folder)
    return codeObject + 4;
  for (const auto &file : std::filesystem::directory_iterator(folder)) {
    std::ostringstream bytes;
    bytes << std::ifstream(file.path()).rdbuf();
    runtime::Bundle bundle;
    if (decode(bytes.str(), bundle).failed())
      continue;
    for (const runtime::TargetCode &code : bundle.targets)
      for (const runtime::Image &image : code.images)
        // The object's size is not given, so nothing is read after the first difference.
        if (!image.binary.empty() &&
            std::mismatch(image.binary.begin(), image.binary.end(), codeObject).first ==
                image.binary.end())
          return image.text;
  }
  return {};
}

} // namespace

#define REQUIRE(condition, error)                                                                  \
  if (!(condition))                                                                                \
  return lastError = (error)
#define ADMIT()                                                                                    \
  if (hipError_t result = admit())                                                                 \
  return lastError = result

mock::HipState &mock::hipState() {
  static const char *chip = std::getenv("MOCK_HIP_CHIP");
  static HipState *instance = chip ? new HipState{{chip}} : new HipState;
  return *instance;
}

hipError_t hipInit(unsigned flags) {
  REQUIRE(flags == 0, hipErrorInvalidValue);
  REQUIRE(exists(0), hipErrorNoDevice);
  return hipSuccess;
}

hipError_t hipGetLastError() { return std::exchange(lastError, hipSuccess); }

const char *hipGetErrorString(hipError_t) { return "the mock runtime refuses"; }

hipError_t hipGetDevice(int *device) {
  *device = current;
  return hipSuccess;
}

hipError_t hipSetDevice(int device) {
  REQUIRE(exists(device), hipErrorInvalidDevice);
  current = device;
  return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
  ADMIT();
  REQUIRE(exists(device), hipErrorInvalidDevice);
  std::memset(properties, 0x55, sizeof *properties);
  const char *chip = hipState().chips[device].c_str();
  std::snprintf(properties->name, sizeof properties->name, "Mock %s", chip);
  std::snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s%s", chip,
                hasPools(device) ? ":sramecc+:xnack-" : "");
  properties->multiProcessorCount = 304;
  properties->memoryPoolsSupported = hasPools(device);
  return hipSuccess;
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
  ADMIT();
  const char *bytes = static_cast<const char *>(image);
  REQUIRE(std::string_view(bytes).starts_with("\177ELF"), hipErrorInvalidImage);
  std::string text = llvmIrOf(bytes);
  REQUIRE(!text.empty(), hipErrorInvalidImage);
  runtime::CodeImage code{hipState().chips[current], "code object", text};
  auto made = std::make_unique<ihipModule_t>(current);
  std::string target;
  std::vector<sim::EntryPoint> entries;
  REQUIRE(!sim::describeLlvmIr(code, target, entries).failed(), hipErrorNoBinaryForGpu);
  REQUIRE(!simulator().load(code, made->loaded).failed(), hipErrorInvalidImage);
  for (const sim::EntryPoint &entry : entries)
    made->functions.push_back({made.get(), entry});
  ++hipState().numLiveObjects;
  *module = made.release();
  return hipSuccess;
}

hipError_t hipModuleUnload(hipModule_t module) {
  REQUIRE(module->numQueued == 0, hipErrorIllegalState);
  delete module;
  --hipState().numLiveObjects;
  return hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
  ADMIT();
  auto found = std::ranges::find(module->functions, name,
                                 [](const ihipModuleSymbol_t &each) { return each.entry.name; });
  REQUIRE(found != module->functions.end(), hipErrorNotFound);
  *function = &*found;
  return hipSuccess;
}

hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute attribute, hipFunction_t) {
  ADMIT();
  bool asksRegisters = attribute == HIP_FUNC_ATTRIBUTE_NUM_REGS;
  REQUIRE(asksRegisters || attribute == HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, hipErrorInvalidValue);
  *value = asksRegisters ? 40 : 8;
  return hipSuccess;
}

static hipError_t prepareLaunch(const hipKernelNodeParams &given, std::function<void()> &work) {
  ADMIT();
  auto *function = static_cast<hipFunction_t>(given.func);
  dim3 grid = given.gridDim, block = given.blockDim;
  void **parameters = given.kernelParams;
  REQUIRE(function->module->device == current, hipErrorInvalidHandle);
  REQUIRE(!given.extra, hipErrorInvalidValue);
  for (uint64_t threads :
       {uint64_t{grid.x} * block.x, uint64_t{grid.y} * block.y, uint64_t{grid.z} * block.z})
    REQUIRE(threads != 0 && threads <= UINT32_MAX, hipErrorInvalidValue);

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
    runtime::Launch launch{{grid.x, grid.y, grid.z},
                           {block.x, block.y, block.z},
                           given.sharedMemBytes,
                           arguments,
                           regions};
    hipState().faulted |= function->module->loaded->launch(function->entry.name, launch).failed();
    --function->module->numQueued;
  };
  return hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gridX, unsigned gridY,
                                 unsigned gridZ, unsigned blockX, unsigned blockY, unsigned blockZ,
                                 unsigned sharedBytes, hipStream_t stream, void **parameters,
                                 void **extra) {
  std::function<void()> work;
  if (hipError_t result = prepareLaunch({{blockX, blockY, blockZ},
                                         extra,
                                         function,
                                         {gridX, gridY, gridZ},
                                         parameters,
                                         sharedBytes},
                                        work))
    return result;
  hipState().events.push_back("launch on GPU " + std::to_string(current) + ", stream " +
                              std::to_string(reinterpret_cast<uintptr_t>(stream)));
  ++function->module->numQueued;
  queues[stream].push_back(work);
  return hipSuccess;
}

hipError_t hipStreamIsCapturing(hipStream_t, hipStreamCaptureStatus *status) {
  *status = hipStreamCaptureStatusNone;
  return hipSuccess;
}

hipError_t hipGraphCreate(hipGraph_t *graph, unsigned) {
  ADMIT();
  *graph = reinterpret_cast<hipGraph_t>(new mock::Graph);
  ++hipState().numLiveObjects;
  return hipSuccess;
}

hipError_t hipGraphAddKernelNode(hipGraphNode_t *node, hipGraph_t graph,
                                 const hipGraphNode_t *after, size_t count,
                                 const hipKernelNodeParams *given) {
  std::function<void()> work;
  if (hipError_t result = prepareLaunch(*given, work))
    return result;
  *node = reinterpret_cast<hipGraphNode_t>(reinterpret_cast<mock::Graph *>(graph)->add(
      given->func, work, count ? reinterpret_cast<mock::Node *>(*after) : nullptr, count));
  REQUIRE(*node, hipErrorInvalidValue);
  return hipSuccess;
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t *executable, hipGraph_t graph,
                                        unsigned long long) {
  ADMIT();
  *executable =
      reinterpret_cast<hipGraphExec_t>(new mock::Graph(*reinterpret_cast<mock::Graph *>(graph)));
  ++hipState().numLiveObjects;
  return hipSuccess;
}

hipError_t hipGraphExecKernelNodeSetParams(hipGraphExec_t executable, hipGraphNode_t node,
                                           const hipKernelNodeParams *given) {
  auto *own = reinterpret_cast<mock::Node *>(node);
  REQUIRE(own->function == given->func, hipErrorInvalidValue);
  return prepareLaunch(*given, reinterpret_cast<mock::Graph *>(executable)->launches[own->number]);
}

hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t stream) {
  ADMIT();
  auto *graph = reinterpret_cast<mock::Graph *>(executable);
  hipState().events.push_back("launch a graph of " + std::to_string(graph->nodes.size()));
  for (const mock::Node &node : graph->nodes) {
    ++static_cast<const ihipModuleSymbol_t *>(node.function)->module->numQueued;
    queues[stream].push_back(graph->launches[node.number]);
  }
  return hipSuccess;
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
  delete reinterpret_cast<mock::Graph *>(graph);
  --hipState().numLiveObjects;
  return hipSuccess;
}

hipError_t hipGraphExecDestroy(hipGraphExec_t executable) {
  return hipGraphDestroy(reinterpret_cast<hipGraph_t>(executable));
}

hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t function, unsigned gridX, unsigned gridY,
                                            unsigned gridZ, unsigned blockX, unsigned blockY,
                                            unsigned blockZ, unsigned sharedBytes,
                                            hipStream_t stream, void **parameters) {
  hipState().events.emplace_back("keep all blocks resident");
  return hipModuleLaunchKernel(function, gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes,
                               stream, parameters, nullptr);
}

hipError_t hipMalloc(void **pointer, size_t bytes) {
  ADMIT();
  uint64_t address = 0;
  REQUIRE(!simulator().allocate(bytes, address).failed(), hipErrorOutOfMemory);
  allocations[address] = bytes;
  *pointer = reinterpret_cast<void *>(address);
  ++hipState().numLiveObjects;
  return hipSuccess;
}

hipError_t hipMemPoolCreate(hipMemPool_t *pool, const hipMemPoolProps *given) {
  ADMIT();
  REQUIRE(given->allocType == hipMemAllocationTypePinned &&
              given->location.type == hipMemLocationTypeDevice && hasPools(given->location.id),
          hipErrorNotSupported);
  *pool = new ihipMemPoolHandle_t;
  ++hipState().numLiveObjects;
  return hipSuccess;
}

hipError_t hipMemPoolSetAttribute(hipMemPool_t pool, hipMemPoolAttr attribute, void *value) {
  REQUIRE(attribute == hipMemPoolAttrReleaseThreshold, hipErrorInvalidValue);
  pool->threshold = *static_cast<uint64_t *>(value);
  return hipSuccess;
}

hipError_t hipMemPoolDestroy(hipMemPool_t pool) {
  delete pool;
  --hipState().numLiveObjects;
  return hipSuccess;
}

hipError_t hipMallocFromPoolAsync(void **pointer, size_t bytes, hipMemPool_t pool, hipStream_t) {
  if (bytes > pool->threshold)
    hipState().events.emplace_back("allocate what the pool gives back");
  return hipMalloc(pointer, bytes);
}

hipError_t hipFree(void *pointer) {
  (void)hipDeviceSynchronize();
  REQUIRE(release(pointer), hipErrorInvalidValue);
  --hipState().numLiveObjects;
  return hipSuccess;
}

hipError_t hipFreeAsync(void *pointer, hipStream_t stream) {
  REQUIRE(hasPools(current), hipErrorNotSupported);
  REQUIRE(isAllocated(pointer, 0), hipErrorInvalidValue);
  queues[stream].emplace_back([=] { hipState().faulted |= !release(pointer); });
  --hipState().numLiveObjects;
  return hipSuccess;
}

hipError_t hipPointerGetAttribute(void *value, hipPointer_attribute attribute, void *pointer) {
  ADMIT();
  REQUIRE(attribute == HIP_POINTER_ATTRIBUTE_DEVICE_POINTER && isAllocated(pointer, 1),
          hipErrorInvalidValue);
  *static_cast<void **>(value) = pointer;
  return hipSuccess;
}

hipError_t hipMemcpyHtoDAsync(void *to, const void *from, size_t bytes, hipStream_t stream) {
  ADMIT();
  REQUIRE(isAllocated(to, bytes), hipErrorInvalidValue);
  queues[stream].emplace_back([=] { std::memcpy(to, from, bytes); });
  return hipSuccess;
}

hipError_t hipMemcpyDtoHAsync(void *to, void *from, size_t bytes, hipStream_t stream) {
  ADMIT();
  REQUIRE(isAllocated(from, bytes), hipErrorInvalidValue);
  queues[stream].emplace_back([=] { std::memcpy(to, from, bytes); });
  return hipSuccess;
}

hipError_t hipMemcpyDtoDAsync(void *to, void *from, size_t bytes, hipStream_t stream) {
  REQUIRE(isAllocated(to, bytes), hipErrorInvalidValue);
  return hipMemcpyDtoHAsync(to, from, bytes, stream);
}

hipError_t hipMemsetD8Async(void *to, unsigned char byte, size_t bytes, hipStream_t stream) {
  ADMIT();
  REQUIRE(isAllocated(to, bytes), hipErrorInvalidValue);
  queues[stream].emplace_back([=] { std::memset(to, byte, bytes); });
  return hipSuccess;
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  drain(stream);
  ADMIT();
  return hipSuccess;
}

hipError_t hipDeviceSynchronize() {
  for (const auto &[stream, queue] : queues)
    drain(stream);
  REQUIRE(!hipState().faulted, hipErrorIllegalAddress);
  return hipSuccess;
}
