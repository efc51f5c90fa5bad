#include "runtime/hip/HipDevice.h"

#include "runtime/Graph.h"
#include "runtime/hip/Library.h"

#include <map>
#include <mutex>
#include <vector>

namespace heddle::runtime {
namespace hip {
namespace {

/// Runs `body` with that GPU current.
template <typename Body>
Status on(int ordinal, Body body) {
  int current = 0;
  HEDDLE_PROPAGATE(library().getDevice(&current));
  if (current == ordinal)
    return body();
  HEDDLE_PROPAGATE(library().setDevice(ordinal));
  Status status = body();
  Status restored = library().setDevice(current);
  return status.failed() ? status : restored;
}

/// A host address in a kernel would end the process, so it is stopped here.
Status requireReachable(const Region &region) {
  uint64_t onDevice = 0;
  Status status =
      library().pointerGetAttribute(&onDevice, PointerAttribute::DevicePointer, region.address);
  if (status.code == Status::Fault || (!status.failed() && onDevice == region.address))
    return status;
  return {Status::Refused, "error: " + region.name +
                               " is not in memory that this GPU can reach; is it a CPU tensor?\n" +
                               status.message};
}

Status requireGridFits(std::string_view kernel, const Launch &launch) {
  // HIP counts a grid in threads, in 32 bits.
  for (size_t axis = 0; axis < launch.grid.size(); ++axis)
    if (uint64_t{launch.grid[axis]} * launch.block[axis] > UINT32_MAX)
      return {Status::Refused, "error: cannot launch '" + std::string(kernel) +
                                   "': HIP allows fewer than 2^32 threads along each axis\n"};
  return {};
}

class GpuModule final : public Module {
public:
  GpuModule(int ordinal, std::string_view binary) : ordinal(ordinal), code(binary) {}

  ~GpuModule() override {
    if (!handle)
      return;
    // HIP does not promise to wait for the module's launches. A failure here means that it has shut
    // down or that a kernel has faulted, and there is nobody left to tell.
    (void)on(ordinal, [&] {
      (void)library().deviceSynchronize();
      return library().moduleUnload(handle);
    });
  }

  Status load() {
    return on(ordinal, [&] { return library().moduleLoad(&handle, code.data()); });
  }

  Status launch(std::string_view kernel, const Launch &launch) override {
    HEDDLE_PROPAGATE(requireGridFits(kernel, launch));
    std::vector<void *> parameters = pointersTo(launch.arguments);
    return on(ordinal, [&] {
      for (const Region &region : launch.regions)
        if (!region.reachable)
          HEDDLE_PROPAGATE(requireReachable(region));
      FunctionHandle function = nullptr;
      HEDDLE_PROPAGATE(find(kernel, function));
      auto start = [&](const auto &entry, auto... extras) {
        return entry(function, launch.grid[0], launch.grid[1], launch.grid[2], launch.block[0],
                     launch.block[1], launch.block[2], launch.dynamicSharedBytes, launch.stream,
                     parameters.data(), extras...);
      };
      return launch.cooperative ? start(library().launchCooperative)
                                : start(library().launchKernel, nullptr);
    });
  }

  Status usage(std::string_view kernel, KernelUsage &usage) override {
    return on(ordinal, [&] {
      FunctionHandle function = nullptr;
      HEDDLE_PROPAGATE(find(kernel, function));
      int registers = 0, localBytes = 0;
      HEDDLE_PROPAGATE(
          library().functionGetAttribute(&registers, FunctionAttribute::Registers, function));
      HEDDLE_PROPAGATE(
          library().functionGetAttribute(&localBytes, FunctionAttribute::LocalBytes, function));
      usage = {static_cast<uint32_t>(registers), static_cast<uint32_t>(localBytes)};
      return Status();
    });
  }

private:
  friend class GpuGraph;

  Status find(std::string_view name, FunctionHandle &function) {
    std::scoped_lock lock(mutex);
    auto found = kernels.find(name);
    if (found == kernels.end()) {
      std::string symbol(name);
      HEDDLE_PROPAGATE(library().moduleGetFunction(&function, handle, symbol.c_str()));
      found = kernels.emplace(symbol, function).first;
    }
    function = found->second;
    return {};
  }

  int ordinal;
  /// HIP is given no copy of its own, and may read this for as long as the module lives.
  std::string code;
  ModuleHandle handle = nullptr;
  std::mutex mutex;
  std::map<std::string, FunctionHandle, std::less<>> kernels;
};

class GpuGraph final : public Graph {
public:
  GpuGraph(int ordinal, GraphHandle handle) : ordinal(ordinal), handle(handle) {}

  /// As for a module.
  ~GpuGraph() override {
    (void)on(ordinal, [&] {
      (void)library().deviceSynchronize();
      if (executable)
        (void)library().executableDestroy(executable);
      return library().graphDestroy(handle);
    });
  }

  Status set(size_t node, Module &module, std::string_view kernel, const Launch &launch) override {
    HEDDLE_PROPAGATE(requireGridFits(kernel, launch));
    std::vector<void *> parameters = pointersTo(launch.arguments);
    KernelNode given{launch.block, nullptr,           nullptr,
                     launch.grid,  parameters.data(), launch.dynamicSharedBytes};
    return on(ordinal, [&] {
      HEDDLE_PROPAGATE(static_cast<GpuModule &>(module).find(kernel, given.function));
      if (executable)
        return library().graphUpdate(executable, nodes[node], &given);
      nodes.push_back(nullptr);
      return library().graphAdd(&nodes[node], handle, node ? &nodes[node - 1] : nullptr,
                                node ? 1 : 0, &given);
    });
  }

  Status launch(void *stream) override {
    return on(ordinal, [&] {
      if (!executable)
        HEDDLE_PROPAGATE(library().graphInstantiate(&executable, handle, 0));
      return library().graphLaunch(executable, stream);
    });
  }

private:
  int ordinal;
  GraphHandle handle;
  std::vector<NodeHandle> nodes;
  ExecutableHandle executable = nullptr;
};

class Gpu final : public Device, public GraphDevice {
public:
  Gpu(int number, const Properties &properties) : number(number), properties(properties) {}

  /// HIP keeps the pool for as long as anything from it is in use.
  ~Gpu() override {
    if (pool)
      (void)call(library().poolDestroy, pool);
  }

  /// The GPU's default pool gives its memory back at each synchronisation, and is not ours to
  /// change.
  Status makePool() {
    if (!properties.hasPools)
      return {};
    PoolProperties wanted{.device = number};
    uint64_t kept = UINT64_MAX;
    HEDDLE_PROPAGATE(call(library().poolCreate, &pool, &wanted));
    return call(library().poolSetAttribute, pool, PoolAttribute::ReleaseThreshold, &kept);
  }

  std::string name() const override { return properties.name.data(); }
  uint32_t multiprocessors() const override { return properties.multiprocessors; }
  int ordinal() const override { return number; }

  std::string architecture() const override {
    std::string withFeatures = properties.architecture.data();
    return withFeatures.substr(0, withFeatures.find(':'));
  }

  /// Code for one AMD chip runs on no other.
  bool canRun(std::string_view target) const override { return target == architecture(); }

  Status load(const CodeImage &image, std::unique_ptr<Module> &module) override {
    if (image.binary.empty())
      return {Status::Refused, std::string(image.name) +
                                   ":1:1: error: HIP needs a code object, and this is only LLVM "
                                   "IR; the simulator runs it\n"};
    auto loaded = std::make_unique<GpuModule>(number, image.binary);
    HEDDLE_PROPAGATE(loaded->load());
    module = std::move(loaded);
    return {};
  }

  Status allocate(uint64_t bytes, uint64_t &address) override {
    return call(library().allocate, &address, bytes);
  }
  Status release(uint64_t address) override { return call(library().free, address); }
  Status allocateOn(void *stream, uint64_t bytes, uint64_t &address) override {
    return pool ? call(library().allocateOn, &address, bytes, pool, stream)
                : allocate(bytes, address);
  }
  Status releaseOn(void *stream, uint64_t address) override {
    return pool ? call(library().freeOn, address, stream) : release(address);
  }
  Status copyWithin(uint64_t to, uint64_t from, uint64_t bytes, void *stream) override {
    return call(library().copyWithin, to, from, bytes, stream);
  }
  Status clear(uint64_t address, uint64_t bytes, void *stream) override {
    return call(library().fill, address, 0, bytes, stream);
  }
  Status copyIn(uint64_t address, std::span<const std::byte> from, void *stream) override {
    return call(library().copyIn, address, from.data(), from.size(), stream);
  }
  Status copyOut(std::span<std::byte> to, uint64_t address, void *stream) override {
    return call(library().copyOut, to.data(), address, to.size(), stream);
  }
  Status synchronize(void *stream) override { return call(library().streamSynchronize, stream); }

  bool takesGraphs(void *stream) override {
    int isCapturing = 0;
    return !call(library().streamIsCapturing, stream, &isCapturing).failed() && !isCapturing;
  }
  Status makeGraph(std::unique_ptr<Graph> &graph) override {
    GraphHandle made = nullptr;
    HEDDLE_PROPAGATE(call(library().graphCreate, &made, 0U));
    graph = std::make_unique<GpuGraph>(number, made);
    return {};
  }
  Status checkReachable(const Region &region) override { return call(requireReachable, region); }

private:
  template <typename Function, typename... Arguments>
  Status call(const Function &function, Arguments... arguments) const {
    return on(number, [&] { return function(arguments...); });
  }

  int number;
  Properties properties;
  PoolHandle pool = nullptr;
};

} // namespace
} // namespace hip

Status openHipDevice(int ordinal, std::unique_ptr<Device> &device) {
  HEDDLE_PROPAGATE(hip::loadLibrary());
  hip::Properties properties = {};
  HEDDLE_PROPAGATE(hip::library().getProperties(&properties, ordinal));
  auto gpu = std::make_unique<hip::Gpu>(ordinal, properties);
  HEDDLE_PROPAGATE(gpu->makePool());
  device = std::move(gpu);
  return {};
}

} // namespace heddle::runtime
