#include "runtime/Batch.h"

#include <cstdlib>

namespace heddle::runtime {
namespace {

/// A graph of fewer launches saves nothing. With more, the GPU would idle too long before the first
/// launch.
constexpr size_t fewestLaunches = 3, mostLaunches = 1024;
constexpr size_t mostGraphs = 64;
/// Kernels with larger temporaries take far longer than their launches do.
constexpr uint64_t mostKeptBytes = 64 << 20;

std::vector<std::span<const std::byte>> argumentsOf(const HeldLaunch &held) {
  std::vector<std::span<const std::byte>> arguments;
  arguments.reserve(held.sizes.size());
  for (std::span rest(held.bytes); uint32_t size : held.sizes) {
    arguments.push_back(rest.first(size));
    rest = rest.subspan(size);
  }
  return arguments;
}

Launch launchOf(const HeldLaunch &held, std::span<const std::span<const std::byte>> arguments,
                void *stream) {
  return {held.grid, held.block, held.sharedBytes, arguments, {}, stream};
}

} // namespace

Status GraphCache::Entry::replay(Device &device, std::span<const HeldLaunch> wanted, void *stream) {
  if (!graph)
    HEDDLE_PROPAGATE(device.makeGraph(graph));
  launches.resize(wanted.size());
  for (size_t node = 0; node < wanted.size(); ++node) {
    const HeldLaunch &held = wanted[node];
    if (held == launches[node])
      continue;
    HEDDLE_PROPAGATE(
        graph->set(node, *held.module, held.kernel, launchOf(held, argumentsOf(held), stream)));
    launches[node] = held;
  }
  return graph->launch(stream);
}

Status GraphCache::run(Device &device, std::span<const HeldLaunch> launches, void *stream) {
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
      if (!entry.replay(device, launches, stream).failed())
        return {};
      // If the fault is a launch's, that launch will now report it.
      entry = {.hasFailed = true};
    }
  }
  for (const HeldLaunch &held : launches)
    HEDDLE_PROPAGATE(held.module->launch(held.kernel, launchOf(held, argumentsOf(held), stream)));
  return {};
}

bool Batch::suits(Device &device, void *stream) {
  static const char *const setting = std::getenv("HEDDLE_GRAPHS");
  return !(setting && std::string_view(setting) == "0") && device.takesGraphs(stream);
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
    address = kept.extract(same).mapped();
    keptBytes -= bytes;
  } else {
    HEDDLE_PROPAGATE(allocator.allocate(bytes, address));
  }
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
