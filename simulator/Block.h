// One block of threads, and its barriers.
#pragma once

#include "simulator/Grid.h"
#include "simulator/RegisterPool.h"
#include "simulator/TensorMemory.h"
#include "simulator/Warp.h"

#include <deque>

namespace heddle::sim {

class Block {
public:
  static constexpr unsigned barrierCount = 16;

  Block(Cluster &cluster, unsigned rank);
  Block(const Block &) = delete;
  Block &operator=(const Block &) = delete;

  /// Starts afresh, as its part of the cluster. That must have been reset first.
  void reset();

  const Extent &coordinates() const { return place; }
  bool hasExited() const { return liveWarps == 0; }
  std::string describe() const;

  void arrive(Warp &warp, const Arrival &arrival);
  void noteExit(const Warp &warp);

  Cluster &cluster;
  const Grid &grid;
  const unsigned rank;
  std::deque<Warp> warps;
  RegisterPool registerPool;
  TensorMemory tensorMemory;
  /// It has seen a `clusterlaunchcontrol.try_cancel` fail, and so may not try again.
  bool sawFailedCancel = false;

private:
  struct Barrier {
    uint32_t expectedThreads = 0;
    uint32_t arrivedWarps = 0;
    Tally tally;
    std::vector<Warp *> waiters;
  };

  void releaseIfComplete(Barrier &barrier);

  Extent place = {};
  std::array<Barrier, barrierCount> barriers;
  uint32_t liveWarps = 0;
};

} // namespace heddle::sim
