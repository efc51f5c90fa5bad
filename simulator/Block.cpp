#include "simulator/Block.h"

#include "simulator/Cluster.h"
#include "simulator/checks/Checker.h"

namespace heddle::sim {

Block::Block(Cluster &cluster, unsigned rank)
    : owner(cluster), launch(cluster.grid()), rankInCluster(rank), tensors(rank) {
  for (unsigned index = 0; index < launch.warpsPerBlock(); ++index)
    warps.emplace_back(*this, index);
}

void Block::reset() {
  place = launch.placeOfBlock(owner.index(), rankInCluster);
  barriers = {};
  pool.reset(warps.size(), launch.kernel.registersPerThread);
  tensors.reset();
  sawFailedCancel = false;
  liveWarps = warps.size();
  for (Warp &warp : warps)
    warp.reset();
}

void Block::arrive(Warp &warp, const Arrival &arrival) {
  Barrier &barrier = barriers[arrival.barrier];
  if (checks::Checker *checker = owner.checker())
    checker->order.arrive(warp, arrival);
  barrier.expectedThreads = arrival.threads;
  ++barrier.arrivedWarps;
  barrier.tally.yes += std::popcount(arrival.votes);
  barrier.tally.voters += std::popcount(warp.liveLanes());
  if (arrival.waits)
    barrier.waiters.push_back(&warp);
  releaseIfComplete(barrier);
}

void Block::noteExit(const Warp &warp) {
  if (--liveWarps == 0) {
    pool.finish(warp);
    tensors.finish(warp);
    if (checks::Checker *checker = owner.checker())
      checker->order.finish(warp);
  }
  for (Barrier &barrier : barriers)
    releaseIfComplete(barrier);
  owner.noteExit();
}

void Block::releaseIfComplete(Barrier &barrier) {
  // A warp counts in full, however many of its lanes are live.
  uint32_t expectedWarps = barrier.expectedThreads / launch.program.laneCount;
  if (barrier.arrivedWarps < (expectedWarps != 0 ? expectedWarps : liveWarps))
    return;
  if (checks::Checker *checker = owner.checker())
    checker->order.completeBarrier(rankInCluster, &barrier - barriers.data(), barrier.waiters);
  for (Warp *warp : barrier.waiters)
    warp->leaveBarrier(barrier.tally);
  barrier.arrivedWarps = 0;
  barrier.tally = {};
  barrier.waiters.clear();
}

std::string Block::describe() const {
  return concat("kernel '", launch.program.functions[launch.kernel.function].name, "', ",
                describeBlock(place));
}

} // namespace heddle::sim
