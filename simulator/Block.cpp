#include "simulator/Block.h"

#include "simulator/Watchdog.h"
#include "simulator/checks/Checker.h"

#include <algorithm>

namespace heddle::sim {

constexpr unsigned roundsPerTurn = 256;
constexpr unsigned pollingLoopsPerTurn = 64;
/// A sleep may time out, and a program may go on to do something else. One that only ever goes back
/// to sleep is deadlocked.
constexpr unsigned maxTimeOuts = 1000;

Block::Block(const Grid &grid, Counters &counters, Watchdog &watchdog,
             checks::GridChecks *gridChecks)
    : launch(grid), totals(counters), watchdog(watchdog), gridChecks(gridChecks),
      shared(grid.sharedBytes()) {
  for (unsigned index = 0; index < grid.warpsPerBlock(); ++index)
    warps.emplace_back(*this, index);
}

Block::~Block() = default;

void Block::reset(uint64_t index) {
  linearIndex = index;
  place = coordinatesOf(index, launch.extent);
  shared.poison();
  barriers = {};
  pendingTransfers.clear();
  pool.reset(warps.size(), launch.kernel.registersPerThread);
  liveWarps = warps.size();
  descending = index % 2 != 0;
  timeOuts = 0;
  if (gridChecks)
    ownChecker = std::make_unique<checks::Checker>(*this, *gridChecks);
  for (Warp &warp : warps)
    warp.reset();
}

Block::Progress Block::run() {
  pollingLoops = 0;
  for (unsigned round = 0; round < roundsPerTurn; ++round) {
    if (!runRound() && !unblock())
      reportDeadlock();
    if (liveWarps == 0)
      return Progress::Finished;
    if (pollingLoops >= pollingLoopsPerTurn)
      break;
  }
  return pollingLoops != 0 ? Progress::Polling : Progress::Working;
}

bool Block::runRound() {
  // Each order hides the races that the other exposes, so rounds and blocks alternate.
  descending = !descending;
  std::vector<Warp *> order;
  for (Warp &warp : warps) {
    warp.notePassingRound();
    if (warp.canRun())
      order.push_back(&warp);
  }
  if (descending)
    std::ranges::reverse(order);
  for (Warp *warp : order) {
    warp->run();
    if (const char *reason = watchdog.poll())
      warp->fault(warp->hasExited() ? 0 : firstLane(warp->liveLanes()), reason);
  }
  return !order.empty();
}

bool Block::unblock() {
  if (std::ranges::any_of(warps, &Warp::abandonJoin))
    return true;
  if (++timeOuts > maxTimeOuts)
    return false;
  bool woke = false;
  for (Warp &warp : warps)
    woke |= warp.wakeSleepers(/*timedOut=*/true);
  return woke;
}

void Block::wakeSleepers() {
  timeOuts = 0;
  for (Warp &warp : warps)
    warp.wakeSleepers(/*timedOut=*/false);
}

void Block::arrive(Warp &warp, const Arrival &arrival) {
  Barrier &barrier = barriers[arrival.barrier];
  if (ownChecker)
    ownChecker->order.arrive(warp, arrival);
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
    if (ownChecker)
      ownChecker->order.finish(warp);
  }
  for (Barrier &barrier : barriers)
    releaseIfComplete(barrier);
}

void Block::releaseIfComplete(Barrier &barrier) {
  // A warp counts in full, however many of its lanes are live.
  uint32_t expectedWarps = barrier.expectedThreads / launch.program.laneCount;
  if (barrier.arrivedWarps < (expectedWarps != 0 ? expectedWarps : liveWarps))
    return;
  if (ownChecker)
    ownChecker->order.completeBarrier(&barrier - barriers.data(), barrier.waiters);
  for (Warp *warp : barrier.waiters)
    warp->leaveBarrier(barrier.tally);
  barrier.arrivedWarps = 0;
  barrier.tally = {};
  barrier.waiters.clear();
}

std::string Block::describe() const {
  return concat("kernel '", launch.program.functions[launch.kernel.function].name, "', block [",
                place[0], ", ", place[1], ", ", place[2], "]");
}

void Block::reportDeadlock() const {
  const Warp &first = *std::ranges::find_if_not(warps, &Warp::hasExited);
  std::string text =
      launch.program.report(first.waitingInstruction().origin, "error",
                            concat("deadlock: no warp can go on (", describe(), ")"));
  for (const Warp &warp : warps)
    text += warp.describeWaits();
  throw Error(runtime::Status::Fault, text);
}

} // namespace heddle::sim
