#include "runtime/Batch.h"

#include <cstdlib>

namespace heddle::runtime {
namespace {

/// A graph of fewer launches saves nothing. With more, the GPU would wait long for its first.
constexpr size_t fewestLaunches = 3, mostLaunches = 1024;
constexpr size_t mostGraphs = 64;
/// Kernels with larger temporaries take far longer than their launches do.
constexpr uint64_t mostKeptBytes = 64 << 20;

template <typename Action>
Status withLaunch(const HeldLaunch &held, void *stream, Action action) {
  std::vector<std::span<const std::byte>> arguments;
  arguments.reserve(held.sizes.size());
  for (std::span rest(held.bytes); uint32_t size : held.sizes) {
    arguments.push_back(rest.first(size));
    rest = rest.subspan(size);
  }
  return action(Launch{held.grid, held.block, held.sharedBytes, arguments, {}, stream});
}

Status launchEach(std::span<const HeldLaunch> launches, void *stream) {
  for (const HeldLaunch &held : launches)
    HEDDLE_PROPAGATE(withLaunch(held, stream, [&](const Launch &launch) {
      return held.module->launch(held.kernel, launch);
    }));
  return {};
}

} // namespace

Status GraphCache::replay(GraphDevice &device, Entry &entry, std::span<const HeldLaunch> launches,
                          void *stream) {
  if (!entry.graph)
    HEDDLE_PROPAGATE(device.makeGraph(entry.graph));
  entry.launches.resize(launches.size());
  for (size_t node = 0; node < launches.size(); ++node) {
    const HeldLaunch &held = launches[node];
    if (held == entry.launches[node])
      continue;
    HEDDLE_PROPAGATE(withLaunch(held, stream, [&](const Launch &launch) {
      return entry.graph->set(node, *held.module, held.kernel, launch);
    }));
    entry.launches[node] = held;
  }
  return entry.graph->launch(stream);
}

Status GraphCache::run(GraphDevice &device, std::span<const HeldLaunch> launches, void *stream) {
  if (launches.size() >= fewestLaunches) {
    // A driver orders the runs of one graph even across streams, so each stream has its own.
    std::vector<const void *> key{stream};
    for (const HeldLaunch &held : launches)
      key.push_back(held.kernel.data());
    std::scoped_lock lock(mutex);
    // A program that is called once does not pay for a graph.
    if (auto found = entries.find(key); found == entries.end()) {
      if (entries.size() < mostGraphs)
        entries.try_emplace(std::move(key));
    } else if (Entry &entry = found->second; !entry.hasFailed) {
      if (!replay(device, entry, launches, stream).failed())
        return {};
      // If the fault is a launch's, that launch will now report it.
      entry = {.hasFailed = true};
    }
  }
  return launchEach(launches, stream);
}

GraphDevice *Batch::graphsOf(Device &device, void *stream) {
  static const char *const setting = std::getenv("HEDDLE_GRAPHS");
  auto *graphs = dynamic_cast<GraphDevice *>(&device);
  return graphs && !(setting && std::string_view(setting) == "0") && graphs->takesGraphs(stream)
             ? graphs
             : nullptr;
}

Status Batch::add(Module &module, std::string_view kernel, const Launch &launch) {
  for (const Region &region : launch.regions)
    if (!region.reachable)
      HEDDLE_PROPAGATE(device.checkReachable(region));
  HeldLaunch held{&module, kernel, launch.grid, launch.block, launch.dynamicSharedBytes};
  for (std::span<const std::byte> argument : launch.arguments) {
    held.bytes.insert(held.bytes.end(), argument.begin(), argument.end());
    held.sizes.push_back(static_cast<uint32_t>(argument.size()));
  }
  waiting.push_back(std::move(held));
  return waiting.size() < mostLaunches ? Status() : flush();
}

Status Batch::flush() {
  Status status = graphs.run(device, waiting, stream);
  waiting.clear();
  Status released = releaseKept();
  return status.failed() ? status : released;
}

Status Batch::allocate(uint64_t bytes, uint64_t &address) {
  if (auto same = kept.find(bytes); same != kept.end()) {
    live[address = same->second] = bytes;
    keptBytes -= bytes;
    kept.erase(same);
    return {};
  }
  HEDDLE_PROPAGATE(allocator.allocate(bytes, address));
  live[address] = bytes;
  return {};
}

Status Batch::release(uint64_t address) {
  uint64_t bytes = live.extract(address).mapped();
  if (waiting.empty())
    return allocator.release(address);
  kept.emplace(bytes, address);
  return (keptBytes += bytes) <= mostKeptBytes ? Status() : flush();
}

Status Batch::releaseKept() {
  Status first;
  for (auto [bytes, address] : kept)
    if (Status status = allocator.release(address); !first.failed())
      first = std::move(status);
  kept.clear();
  keptBytes = 0;
  return first;
}

} // namespace heddle::runtime
