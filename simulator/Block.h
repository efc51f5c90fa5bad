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

  /// Takes its place in the cluster, which has been reset.
  void reset();

  Cluster &cluster() const { return owner; }
  const Grid &grid() const { return launch; }
  unsigned rank() const { return rankInCluster; }
  const Extent &coordinates() const { return place; }
  bool hasExited() const { return liveWarps == 0; }
  RegisterPool &registerPool() { return pool; }
  TensorMemory &tensorMemory() { return tensors; }
  std::string describe() const;

  void arrive(Warp &warp, const Arrival &arrival);
  void noteExit(const Warp &warp);

  std::deque<Warp> warps;
  /// It has learnt that no cluster was left to take over.
  bool sawFailedCancel = false;

private:
  struct Barrier {
    uint32_t expectedThreads = 0;
    uint32_t arrivedWarps = 0;
    Tally tally;
    std::vector<Warp *> waiters;
  };

  void releaseIfComplete(Barrier &barrier);

  Cluster &owner;
  const Grid &launch;
  unsigned rankInCluster;
  Extent place = {};
  std::array<Barrier, barrierCount> barriers;
  RegisterPool pool;
  TensorMemory tensors;
  uint32_t liveWarps = 0;
};

} // namespace heddle::sim
