#include "simulator/Block.h"

#include "simulator/Cluster.h"
#include "simulator/checks/Checker.h"

namespace heddle::sim {

Block::Block(Cluster &cluster, unsigned rank)
    : cluster(cluster), grid(cluster.grid), rank(rank), tensorMemory(rank) {
  for (unsigned index = 0; index < grid.warpsPerBlock(); ++index)
    warps.emplace_back(*this, index);
}

void Block::reset() {
  place = grid.placeOfBlock(cluster.index(), rank);
  barriers = {};
  registerPool.reset(warps.size(), grid.kernel.registersPerThread);
  tensorMemory.reset();
  sawFailedCancel = false;
  liveWarps = warps.size();
  for (Warp &warp : warps)
    warp.reset();
}

void Block::arrive(Warp &warp, const Arrival &arrival) {
  assert(arrival.barrier < barrierCount && "the instruction has checked the number");
  Barrier &barrier = barriers[arrival.barrier];
  if (checks::Checker *checker = cluster.checker())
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
    registerPool.finish(warp);
    tensorMemory.finish(warp);
    if (checks::Checker *checker = cluster.checker())
      checker->order.finish(warp);
  }
  for (Barrier &barrier : barriers)
    releaseIfComplete(barrier);
  cluster.noteExit();
}

void Block::releaseIfComplete(Barrier &barrier) {
  // A warp counts in full, however many of its lanes are live.
  uint32_t expectedWarps = barrier.expectedThreads / grid.program.laneCount;
  if (barrier.arrivedWarps < (expectedWarps != 0 ? expectedWarps : liveWarps))
    return;
  if (checks::Checker *checker = cluster.checker())
    checker->order.completeBarrier(rank, &barrier - barriers.data(), barrier.waiters);
  for (Warp *warp : barrier.waiters)
    warp->leaveBarrier(barrier.tally);
  barrier.arrivedWarps = 0;
  barrier.tally = {};
  barrier.waiters.clear();
}

std::string Block::describe() const {
  return concat("kernel '", grid.entry().name, "', ", describeBlock(place));
}

} // namespace heddle::sim
