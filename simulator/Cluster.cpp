#include "simulator/Cluster.h"

#include "simulator/Watchdog.h"
#include "simulator/checks/Checker.h"

#include <algorithm>

namespace heddle::sim {

constexpr unsigned pollingLoopsPerTurn = 64;
/// A sleep may time out, and a program may go on to do something else. One that only ever goes back
/// to sleep is deadlocked.
constexpr unsigned maxTimeOuts = 1000;

Cluster::Cluster(const Grid &grid, Tallies &tallies, Watchdog &watchdog,
                 checks::GridChecks *gridChecks, Backlog backlog)
    : grid(grid), tallies(tallies), watchdog(watchdog), gridChecks(gridChecks),
      backlog(std::move(backlog)),
      stride(alignUp(std::max(grid.sharedBytes(), 1U), Buffer::alignment)),
      shared(stride * grid.blocksPerCluster()) {
  for (unsigned rank = 0; rank < grid.blocksPerCluster(); ++rank)
    for (Warp &warp : blocks.emplace_back(*this, rank).warps)
      warps.push_back(&warp);
}

Cluster::~Cluster() = default;

void Cluster::reset(uint64_t index) {
  linearIndex = lastTaken = index;
  if (grid.isStrict)
    shared.poison();
  arrivals.assign(warps.size(), 0);
  phases = 0;
  transfers.clear();
  tensorWork.clear();
  liveWarps = warps.size();
  descending = index % 2 != 0;
  timeOuts = 0;
  if (gridChecks)
    ownChecker = std::make_unique<checks::Checker>(*this, *gridChecks);
  for (Block &block : blocks)
    block.reset();
}

Cluster::Progress Cluster::run(unsigned rounds) {
  pollingLoops = 0;
  for (unsigned round = 0; round < rounds; ++round) {
    if (!runRound() && !unblock())
      reportDeadlock();
    if (liveWarps == 0)
      return Progress::Finished;
    if (pollingLoops >= pollingLoopsPerTurn)
      break;
  }
  return pollingLoops != 0 ? Progress::Polling : Progress::Working;
}

bool Cluster::runRound() {
  // Each order hides the races that the other exposes, so rounds and clusters alternate.
  descending = !descending;
  std::vector<Warp *> order;
  for (Warp *warp : warps) {
    warp->notePassingRound();
    if (warp->canRun())
      order.push_back(warp);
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

bool Cluster::unblock() {
  if (std::ranges::any_of(warps, &Warp::abandonJoin))
    return true;
  if (++timeOuts > maxTimeOuts)
    return false;
  bool woke = false;
  for (Warp *warp : warps)
    woke |= warp->wakeSleepers(/*timedOut=*/true);
  return woke;
}

void Cluster::wakeSleepers() {
  timeOuts = 0;
  for (Warp *warp : warps)
    warp->wakeSleepers(/*timedOut=*/false);
}

std::optional<uint64_t> Cluster::cancelAnother() {
  std::optional<uint64_t> taken = backlog(lastTaken);
  lastTaken = taken.value_or(lastTaken);
  return taken;
}

void Cluster::arrive(Warp &warp, LaneMask lanes, bool releases) {
  // Lanes that came by different paths each run this, and one path arrives for all.
  const Convergence *convergence = warp.converge(lanes, warp.allLanes());
  if (!convergence || !hasLane(lanes, firstLane(convergence->lanes)))
    return;
  if (ownChecker)
    ownChecker->order.arriveAtCluster(warp, releases);
  if (arrivals[warp.id]++ != phases)
    warp.fault(firstLane(warp.liveLanes()), "a warp arrives twice at the cluster's barrier");
  releaseIfComplete();
}

void Cluster::wait(Warp &warp, LaneMask lanes, std::string_view name) {
  if (phases == 0 || arrivals[warp.id] != phases)
    warp.sleep(lanes, name);
  else if (ownChecker)
    ownChecker->order.passClusterBarrier(warp);
}

void Cluster::noteExit() {
  --liveWarps;
  if (std::ranges::count(arrivals, phases + 1) != 0)
    releaseIfComplete();
}

void Cluster::releaseIfComplete() {
  for (const Warp *warp : warps)
    if (!warp->hasExited() && arrivals[warp->id] == phases)
      return;
  ++phases;
  if (ownChecker)
    ownChecker->order.completeClusterBarrier();
  wakeSleepers();
}

void Cluster::reportDeadlock() const {
  const Warp &first = **std::ranges::find_if_not(warps, &Warp::hasExited);
  std::string text =
      grid.program.report(first.waitingInstruction().origin, "error",
                          concat("deadlock: no warp can go on (", first.block.describe(), ")"));
  for (const Warp *warp : warps)
    text += warp->describeWaits();
  throw Error(runtime::Status::Fault, text);
}

} // namespace heddle::sim
