// Blocks that run together and can reach one another's shared memory. Most have a single block.
#pragma once

#include "simulator/Block.h"

namespace heddle::sim {

class Watchdog;

class Cluster {
public:
  enum class Progress : uint8_t {
    Finished,
    Working,
    /// It keeps reading memory that only another cluster may be able to change.
    Polling,
  };

  /// Hands over the index of a cluster that has not started, if one is left. `last` is the index
  /// whose work the asking cluster did last.
  using Backlog = std::function<std::optional<uint64_t>(uint64_t last)>;

  /// `gridChecks` is null unless the launch is checked.
  Cluster(const Grid &grid, Tallies &tallies, Watchdog &watchdog, checks::GridChecks *gridChecks,
          Backlog backlog);
  ~Cluster();

  /// Becomes the cluster with that index, not yet begun. This saves allocating one for each.
  void reset(uint64_t index);
  /// Gives each warp that many turns at most. Throws an Error on a fault or a deadlock.
  Progress run(unsigned rounds = 256);

  checks::Checker *checker() const { return ownChecker.get(); }
  uint64_t index() const { return linearIndex; }
  unsigned size() const { return blocks.size(); }
  const Block &block(unsigned rank) const { return blocks[rank]; }
  Block &block(unsigned rank) { return blocks[rank]; }
  /// Of all its blocks, by rank.
  const Buffer &sharedMemory() const { return shared; }
  std::byte *sharedMemoryOf(unsigned rank) const { return shared.data() + rank * stride; }
  unsigned rankAt(const std::byte *pointer) const { return (pointer - shared.data()) / stride; }
  /// Keeps another cluster from starting, and returns its index.
  std::optional<uint64_t> cancelAnother();

  /// The two steps of the whole cluster's barrier. `name` is for a report of deadlock.
  void arrive(Warp &warp, LaneMask lanes, bool releases);
  void wait(Warp &warp, LaneMask lanes, std::string_view name);
  void noteExit();
  void notePollingLoop() { ++pollingLoops; }
  /// Something that sleeping lanes may be waiting for has happened.
  void wakeSleepers();

  const Grid &grid;
  Tallies &tallies;
  std::deque<Transfer> transfers;
  /// What the tensor cores of its blocks have yet to do, in the order of issue.
  std::deque<TensorWork> tensorWork;

private:
  void releaseIfComplete();
  bool runRound();
  bool unblock();
  [[noreturn]] void reportDeadlock() const;

  Watchdog &watchdog;
  checks::GridChecks *gridChecks;
  std::unique_ptr<checks::Checker> ownChecker;
  Backlog backlog;
  uint64_t linearIndex = 0;
  uint64_t lastTaken = 0;
  size_t stride;
  Buffer shared;
  std::deque<Block> blocks;
  /// By `Warp::id`.
  std::vector<Warp *> warps;
  std::vector<uint64_t> arrivals;
  uint64_t phases = 0;
  uint32_t liveWarps = 0;
  bool descending = false;
  unsigned pollingLoops = 0;
  unsigned timeOuts = 0;
};

} // namespace heddle::sim
