// A tensor program's launches wait here until the plan needs the device for something else. A run
// of them that has been seen before is then one graph.
#pragma once

#include "runtime/Memory.h"

#include <mutex>

namespace heddle::runtime {

/// A launch that owns its arguments.
struct HeldLaunch {
  Module *module = nullptr;
  /// It points into the plan's step, so its address identifies that step.
  std::string_view kernel;
  std::array<uint32_t, 3> grid = {}, block = {};
  uint32_t sharedBytes = 0;
  std::vector<std::byte> bytes;
  std::vector<uint32_t> sizes;

  bool operator==(const HeldLaunch &) const = default;
};

/// The graphs of one program. Any number of threads may use it at once.
class GraphCache {
public:
  Status run(Device &device, std::span<const HeldLaunch> launches, void *stream);

private:
  struct Entry {
    Status replay(Device &device, std::span<const HeldLaunch> wanted, void *stream);
    std::vector<HeldLaunch> launches;
    std::unique_ptr<Graph> graph;
    bool hasFailed = false;
  };

  std::mutex mutex;
  /// By the stream and the kernels.
  std::map<std::vector<const void *>, Entry> entries;
};

/// As an allocator, it keeps what is released until the launches that use it are in the stream.
class Batch final : public Allocator {
public:
  Batch(GraphCache &graphs, Device &device, Allocator &allocator, void *stream)
      : graphs(graphs), device(device), allocator(allocator), stream(stream) {}
  Batch(const Batch &) = delete;
  /// Drops the launches that are still waiting, as after a failure.
  ~Batch() override { (void)releaseKept(); }

  /// False if the device, the stream or HEDDLE_GRAPHS=0 rules graphs out.
  static bool suits(Device &device, void *stream);

  Status add(Module &module, std::string_view kernel, const Launch &launch);
  Status flush();

  Status allocate(uint64_t bytes, uint64_t &address) override;
  Status release(uint64_t address) override;

private:
  Status releaseKept();

  GraphCache &graphs;
  Device &device;
  Allocator &allocator;
  void *stream;
  std::vector<HeldLaunch> waiting;
  /// The size at each address that is in use, and the addresses that are kept, by their sizes.
  std::map<uint64_t, uint64_t> live;
  std::multimap<uint64_t, uint64_t> kept;
  uint64_t keptBytes = 0;
};

} // namespace heddle::runtime
