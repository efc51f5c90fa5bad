// One block of threads: its shared memory, its barriers, and the order in which its warps run.
#pragma once

#include "simulator/Grid.h"
#include "simulator/RegisterPool.h"
#include "simulator/Warp.h"

#include <deque>

namespace heddle::sim {

class Watchdog;
namespace checks {
struct GridChecks;
} // namespace checks

class Block {
public:
  static constexpr unsigned barrierCount = 16;

  enum class Progress : uint8_t {
    Finished,
    Working,
    /// It keeps reading memory that only another block may be able to change.
    Polling,
  };

  /// `gridChecks` is null unless the launch is checked.
  Block(const Grid &grid, Counters &counters, Watchdog &watchdog, checks::GridChecks *gridChecks);
  ~Block();
  Block(const Block &) = delete;
  Block &operator=(const Block &) = delete;

  /// Becomes the block with that index, not yet begun. This saves allocating one for each.
  void reset(uint64_t index);
  /// Runs for a while. Throws an Error on a fault or a deadlock.
  Progress run();

  const Grid &grid() const { return launch; }
  Counters &counters() const { return totals; }
  checks::Checker *checker() const { return ownChecker.get(); }
  uint64_t index() const { return linearIndex; }
  const Extent &coordinates() const { return place; }
  const Buffer &sharedMemory() const { return shared; }
  std::deque<Transfer> &transfers() { return pendingTransfers; }
  RegisterPool &registerPool() { return pool; }
  std::string describe() const;

  void arrive(Warp &warp, const Arrival &arrival);
  void noteExit(const Warp &warp);
  void notePollingLoop() { ++pollingLoops; }
  /// Something that sleeping lanes may be waiting for has happened.
  void wakeSleepers();

private:
  struct Barrier {
    uint32_t expectedThreads = 0;
    uint32_t arrivedWarps = 0;
    Tally tally;
    std::vector<Warp *> waiters;
  };

  void releaseIfComplete(Barrier &barrier);
  bool runRound();
  bool unblock();
  [[noreturn]] void reportDeadlock() const;

  const Grid &launch;
  Counters &totals;
  Watchdog &watchdog;
  checks::GridChecks *gridChecks;
  std::unique_ptr<checks::Checker> ownChecker;
  uint64_t linearIndex = 0;
  Extent place = {};
  Buffer shared;
  std::deque<Warp> warps;
  std::array<Barrier, barrierCount> barriers;
  std::deque<Transfer> pendingTransfers;
  RegisterPool pool;
  uint32_t liveWarps = 0;
  bool descending = false;
  unsigned pollingLoops = 0;
  unsigned timeOuts = 0;
};

} // namespace heddle::sim
