// A device, its modules and its graphs, for either driver. They are templates of a `Place`: a value
// that names one GPU to one driver, and has
//
// - `api()`: the driver's functions.
// - `within(body)`: runs `body` with that GPU current, and then restores the previous one.
// - `prepare(kernel)`: called once for each kernel.
// - `admit(kernel, name, launch)`: called before each launch.
// - `destroy(entry, handle)`: ends a module or a graph, for a caller who cannot fail.
// - `KernelNode`: the driver's record of a launch in a graph.
#pragma once

#include "runtime/gpu/Driver.h"

#include <map>
#include <mutex>

namespace heddle::runtime::gpu {

struct Kernel {
  FunctionHandle handle = nullptr;
  /// The dynamic shared memory that it has opted into, which only CUDA requires.
  int allowedSharedBytes = 0;
};

/// As a driver takes a launch's arguments.
inline std::vector<void *> pointersTo(std::span<const std::span<const std::byte>> arguments) {
  std::vector<void *> pointers;
  pointers.reserve(arguments.size());
  for (std::span<const std::byte> argument : arguments)
    pointers.push_back(const_cast<std::byte *>(argument.data()));
  return pointers;
}

/// A kernel that touched a host address would ruin the process's context or crash it.
template <typename Place>
Status requireReachable(const Region &region) {
  uint64_t onDevice = 0;
  Status status =
      Place::api().pointerGetAttribute(&onDevice, PointerAttribute::DevicePointer, region.address);
  if (status.code == Status::Fault || (!status.failed() && onDevice == region.address))
    return status;
  std::string reason =
      errorAt({}, region.name, " is not in memory that this GPU can reach; is it a CPU tensor?");
  return {Status::Refused, reason + status.message};
}

template <typename Place>
class GpuModule final : public Module {
public:
  /// `code` is kept for a driver that makes no copy of its own.
  GpuModule(Place place, ModuleHandle handle, std::vector<char> code = {})
      : place(place), handle(handle), code(std::move(code)) {}
  ~GpuModule() override { place.destroy(Place::api().moduleUnload, handle); }

  Status launch(std::string_view kernel, const Launch &launch) override {
    std::vector<void *> parameters = pointersTo(launch.arguments);
    return place.within([&] {
      for (const Region &region : launch.regions)
        if (!region.reachable)
          HEDDLE_PROPAGATE(requireReachable<Place>(region));
      FunctionHandle function = nullptr;
      HEDDLE_PROPAGATE(find(kernel, launch, function));
      auto start = [&](const auto &entry, auto... extras) {
        return entry(function, launch.grid[0], launch.grid[1], launch.grid[2], launch.block[0],
                     launch.block[1], launch.block[2], launch.dynamicSharedBytes, launch.stream,
                     parameters.data(), extras...);
      };
      return launch.cooperative ? start(Place::api().launchCooperative)
                                : start(Place::api().launchKernel, nullptr);
    });
  }

  Status usage(std::string_view kernel, KernelUsage &usage) override {
    return place.within([&] {
      FunctionHandle function = nullptr;
      HEDDLE_PROPAGATE(find(kernel, Launch(), function));
      int registers = 0, localBytes = 0;
      const auto &ask = Place::api().functionGetAttribute;
      HEDDLE_PROPAGATE(ask(&registers, FunctionAttribute::Registers, function));
      HEDDLE_PROPAGATE(ask(&localBytes, FunctionAttribute::LocalBytes, function));
      usage = {static_cast<uint32_t>(registers), static_cast<uint32_t>(localBytes)};
      return Status();
    });
  }

  /// Finds a kernel, and makes it ready for that launch.
  Status find(std::string_view name, const Launch &launch, FunctionHandle &function) {
    std::scoped_lock lock(mutex);
    auto found = kernels.find(name);
    if (found == kernels.end()) {
      Kernel kernel;
      std::string symbol(name);
      HEDDLE_PROPAGATE(Place::api().moduleGetFunction(&kernel.handle, handle, symbol.c_str()));
      HEDDLE_PROPAGATE(place.prepare(kernel));
      found = kernels.emplace(symbol, kernel).first;
    }
    function = found->second.handle;
    return Place::admit(found->second, found->first, launch);
  }

private:
  Place place;
  ModuleHandle handle;
  std::vector<char> code;
  std::mutex mutex;
  std::map<std::string, Kernel, std::less<>> kernels;
};

template <typename Place>
class GpuGraph final : public Graph {
public:
  GpuGraph(Place place, GraphHandle handle) : place(place), handle(handle) {}

  ~GpuGraph() override {
    if (executable)
      place.destroy(Place::api().graphs.executableDestroy, executable);
    place.destroy(Place::api().graphs.destroy, handle);
  }

  Status set(size_t node, Module &module, std::string_view kernel, const Launch &launch) override {
    std::vector<void *> parameters = pointersTo(launch.arguments);
    typename Place::KernelNode given = {};
    given.grid = launch.grid;
    given.block = launch.block;
    given.sharedBytes = launch.dynamicSharedBytes;
    given.parameters = parameters.data();
    return place.within([&] {
      HEDDLE_PROPAGATE(
          static_cast<GpuModule<Place> &>(module).find(kernel, launch, given.function));
      if (executable)
        return Place::api().graphs.update(executable, nodes[node], &given);
      nodes.push_back(nullptr);
      return Place::api().graphs.add(&nodes[node], handle, node ? &nodes[node - 1] : nullptr,
                                     node ? 1 : 0, &given);
    });
  }

  Status launch(void *stream) override {
    return place.within([&] {
      if (!executable)
        HEDDLE_PROPAGATE(Place::api().graphs.instantiate(&executable, handle, 0));
      return Place::api().graphs.launch(executable, stream);
    });
  }

private:
  Place place;
  GraphHandle handle;
  std::vector<NodeHandle> nodes;
  ExecutableHandle executable = nullptr;
};

/// A vendor's own class opens the GPU, says what it can run, loads code, and destroys the pool.
template <typename Place>
class Gpu : public Device {
public:
  std::string name() const override { return productName; }
  uint32_t multiprocessors() const override { return numMultiprocessors; }
  int ordinal() const override { return number; }

  Status allocate(uint64_t bytes, uint64_t &address) override {
    return call(Place::api().allocate, &address, bytes);
  }
  Status release(uint64_t address) override { return call(Place::api().free, address); }
  Status allocateOn(void *stream, uint64_t bytes, uint64_t &address) override {
    return pool ? call(Place::api().allocateOn, &address, bytes, pool, stream)
                : allocate(bytes, address);
  }
  Status releaseOn(void *stream, uint64_t address) override {
    return pool ? call(Place::api().freeOn, address, stream) : release(address);
  }
  Status copyWithin(uint64_t to, uint64_t from, uint64_t bytes, void *stream) override {
    return call(Place::api().copyWithin, to, from, bytes, stream);
  }
  Status clear(uint64_t address, uint64_t bytes, void *stream) override {
    return call(Place::api().fill, address, 0, bytes, stream);
  }
  Status copyIn(uint64_t address, std::span<const std::byte> from, void *stream) override {
    return call(Place::api().copyIn, address, from.data(), from.size(), stream);
  }
  Status copyOut(std::span<std::byte> to, uint64_t address, void *stream) override {
    return call(Place::api().copyOut, to.data(), address, to.size(), stream);
  }
  Status synchronize(void *stream) override { return call(Place::api().streamSynchronize, stream); }

  bool takesGraphs(void *stream) override {
    int isCapturing = 0;
    const auto &graphs = Place::api().graphs;
    return !graphs.missing && !call(graphs.isCapturing, stream, &isCapturing).failed() &&
           !isCapturing;
  }
  Status makeGraph(std::unique_ptr<Graph> &graph) override {
    GraphHandle made = nullptr;
    HEDDLE_PROPAGATE(call(Place::api().graphs.create, &made, 0U));
    graph = std::make_unique<GpuGraph<Place>>(place, made);
    return {};
  }
  Status checkReachable(const Region &region) override {
    return place.within([&] { return requireReachable<Place>(region); });
  }

protected:
  Status call(const auto &function, auto... arguments) const {
    return place.within([&] { return function(arguments...); });
  }

  /// The GPU's default pool gives its memory back at each synchronisation, and is not ours to
  /// change. The driver keeps a pool for as long as anything from it is in use.
  Status makePool(int device) {
    PoolProperties properties{.device = device};
    uint64_t kept = UINT64_MAX;
    HEDDLE_PROPAGATE(call(Place::api().poolCreate, &pool, &properties));
    return call(Place::api().poolSetAttribute, pool, PoolAttribute::ReleaseThreshold, &kept);
  }

  Place place;
  int number = 0, numMultiprocessors = 0;
  std::string productName;
  PoolHandle pool = nullptr;
};

} // namespace heddle::runtime::gpu
