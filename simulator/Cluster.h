// Blocks that run together and can reach one another's shared memory. Most have a single block.
#pragma once

#include "simulator/Block.h"

namespace heddle::sim {

class Watchdog;
namespace checks {
struct GridChecks;
} // namespace checks

class Cluster {
public:
  enum class Progress : uint8_t {
    Finished,
    Working,
    /// It keeps reading memory that only another cluster may be able to change.
    Polling,
  };

  /// Gives up a cluster that has not started, if there is one, to a cluster whose work so far was
  /// that of the one with index `last`.
  using Backlog = std::function<std::optional<uint64_t>(uint64_t last)>;

  /// `gridChecks` is null unless the launch is checked.
  Cluster(const Grid &grid, Tallies &tallies, Watchdog &watchdog, checks::GridChecks *gridChecks,
          Backlog backlog);
  ~Cluster();
  Cluster(const Cluster &) = delete;
  Cluster &operator=(const Cluster &) = delete;

  /// Becomes the cluster with that index, not yet begun. This saves allocating one for each.
  void reset(uint64_t index);
  /// Gives each warp that many turns at most. Throws an Error on a fault or a deadlock.
  Progress run(unsigned rounds = 256);

  const Grid &grid() const { return launch; }
  Tallies &tallies() const { return counts; }
  checks::Checker *checker() const { return ownChecker.get(); }
  uint64_t index() const { return linearIndex; }
  unsigned size() const { return blocks.size(); }
  const Block &block(unsigned rank) const { return blocks[rank]; }
  Block &block(unsigned rank) { return blocks[rank]; }
  /// Of all its blocks, by rank.
  const Buffer &sharedMemory() const { return shared; }
  std::byte *sharedMemoryOf(unsigned rank) const { return shared.data() + rank * stride; }
  unsigned rankAt(const std::byte *pointer) const { return (pointer - shared.data()) / stride; }
  std::deque<Transfer> &transfers() { return pendingTransfers; }
  /// What the tensor cores of its blocks have yet to do.
  OrderedWork &tensorWork() { return pendingTensorWork; }
  /// Keeps another cluster from starting, and returns its index.
  std::optional<uint64_t> cancelAnother();

  /// At the barrier of the whole cluster, whose wait is a step of its own.
  void arrive(const Warp &warp);
  bool hasPassed(const Warp &warp) const;
  void noteExit();
  void notePollingLoop() { ++pollingLoops; }
  /// Something that sleeping lanes may be waiting for has happened.
  void wakeSleepers();

private:
  void releaseIfComplete();
  bool runRound();
  bool unblock();
  [[noreturn]] void reportDeadlock() const;

  const Grid &launch;
  Tallies &counts;
  Watchdog &watchdog;
  checks::GridChecks *gridChecks;
  std::unique_ptr<checks::Checker> ownChecker;
  Backlog backlog;
  uint64_t linearIndex = 0;
  uint64_t lastTaken = 0;
  size_t stride;
  Buffer shared;
  std::deque<Block> blocks;
  /// By seat.
  std::vector<Warp *> warps;
  std::vector<uint64_t> arrivals;
  uint64_t phases = 0;
  std::deque<Transfer> pendingTransfers;
  OrderedWork pendingTensorWork;
  uint32_t liveWarps = 0;
  bool descending = false;
  unsigned pollingLoops = 0;
  unsigned timeOuts = 0;
};

} // namespace heddle::sim
