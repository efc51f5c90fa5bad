#include "simulator/checks/Order.h"

#include "simulator/Cluster.h"

#include <algorithm>

namespace heddle::sim::checks {

Order::Order(const Cluster &cluster, GridOrder &grid)
    : cluster(cluster), grid(grid), warps(cluster.grid.warpsPerCluster()) {}

EventRef Order::begin(const Warp &warp, Access::Kind kind, Engine engine, Scope scope) const {
  return EventRef({.instruction = &warp.instruction(),
                   .cluster = cluster.index(),
                   .warp = warp.id,
                   .agent = warp.id,
                   .time = warps[warp.id].now,
                   .since = grid.history.size(),
                   .kind = kind,
                   .engine = engine,
                   .scope = scope});
}

bool Order::hasAcquired(const Warp &warp, const Event &event) const {
  return grid.history.covers(clockOf(warp).acquired, event);
}

bool Order::hasExecuted(const Clock &clock, const Event &event) const {
  return (event.cluster == cluster.index() &&
          (clock.times.covers(event) || clock.executed.covers(event))) ||
         grid.history.covers(clock.acquired, event);
}

bool Order::follows(const Warp &warp, const Event &event) const {
  return (event.cluster == cluster.index() && event.agent == warp.id) ||
         hasExecuted(clockOf(warp), event);
}

void Order::releaseInto(const Warp &warp, Clock &clock, bool releases) {
  if (releases) {
    clock.join(clockOf(warp), grid.history);
    clock.times.raise(warp.id, tick(warp));
  } else {
    clock.join(stateOf(warp).atFence, grid.history);
    clock.follow(clockOf(warp));
    clock.executed.raise(warp.id, tick(warp));
  }
}

Times Order::snapshot(const Warp &warp) {
  Times times = clockOf(warp).times;
  times.raise(warp.id, tick(warp));
  return times;
}

History::Node Order::release(const Warp &warp) {
  return grid.history.release(cluster.index(), snapshot(warp), clockOf(warp).acquired);
}

void Order::arrive(const Warp &warp, const Arrival &arrival) {
  Barrier &barrier = barriers[{warp.block.rank, arrival.barrier}];
  uint32_t threads =
      arrival.threads != 0 ? arrival.threads : cluster.grid.warpsPerBlock() * warp.laneCount;
  auto refuse = [&](const Event &other, std::string_view relation, const char *advice) {
    fail(cluster, {"divergent barrier",
                   partyOf(warp, 0, "arrival", arrival.instruction),
                   concat("at barrier ", arrival.barrier, " ", relation),
                   {"other arrival", other.instruction, other.cluster, other.warp, 0},
                   advice});
  };
  if (!barrier.arrivals.empty() && barrier.threads != threads)
    refuse(barrier.arrivals.front(),
           concat("counts ", threads, " threads, and another counts ", barrier.threads),
           "the warps at a barrier must agree on their number");
  constexpr std::string_view early = "may be counted with those of its use before";
  constexpr const char *advice = "a barrier must be known to be complete before it is used again";
  for (const Event &other : barrier.arrivals)
    if (other.warp == warp.id)
      refuse(other, early, advice);
  for (const Event &other : barrier.previous)
    if (!follows(warp, other))
      refuse(other, early, advice);
  barrier.threads = threads;
  barrier.arrivals.push_back({.instruction = arrival.instruction,
                              .cluster = cluster.index(),
                              .warp = warp.id,
                              .agent = warp.id,
                              .time = stateOf(warp).now,
                              .since = grid.history.size()});
  releaseInto(warp, barrier.clock);
}

void Order::completeBarrier(unsigned rank, uint32_t number, std::span<Warp *const> waiters) {
  Barrier &barrier = barriers[{rank, number}];
  // An exit completes every barrier that nobody is at.
  if (barrier.arrivals.empty())
    return;
  for (const Warp *warp : waiters)
    warps[warp->id].clock.join(barrier.clock, grid.history);
  barrier = {.previous = std::move(barrier.arrivals)};
}

void Order::completeClusterBarrier() {
  clusterCompleted = clusterGathering;
  clusterCompleted.times.raise(clusterAgent(), 1);
}

void Order::passClusterBarrier(const Warp &warp) {
  warps[warp.id].clock.join(clusterCompleted, grid.history);
}

void Order::observe(const Warp &warp, const Located &located, LaneMask lanes, Semantics semantics) {
  WarpState &state = stateOf(warp);
  History &history = grid.history;
  for (unsigned lane : EachLane(lanes)) {
    auto found = grid.flags.find(located.pointers[lane]);
    if (found == grid.flags.end())
      continue;
    const auto &[released, owner] = found->second;
    History::Node inCluster = owner == cluster.index() ? released.toCluster : 0;
    History::Node inDevice = semantics.scope == Scope::Device ? released.toDevice : 0;
    if (semantics.acquires) {
      state.clock.acquired = history.join(state.clock.acquired, history.join(inCluster, inDevice));
    } else {
      state.observed.toCluster = history.join(state.observed.toCluster, inCluster);
      state.observed.toDevice = history.join(state.observed.toDevice, inDevice);
    }
  }
}

void Order::publish(const Warp &warp, const Located &located, LaneMask lanes, Semantics semantics,
                    bool continues) {
  Released offered = warps[warp.id].fenced;
  if (semantics.releases && lanes != 0)
    offered.toDevice = offered.toCluster = release(warp);
  if (offered.toCluster == 0 && continues)
    return;
  for (unsigned lane : EachLane(lanes)) {
    auto &[released, owner] = grid.flags[located.pointers[lane]];
    if (!continues)
      released = {};
    if (std::exchange(owner, cluster.index()) != cluster.index())
      released.toCluster = 0;
    released.toCluster = grid.history.join(released.toCluster, offered.toCluster);
    if (semantics.scope == Scope::Device && hasLane(located.global, lane))
      released.toDevice = grid.history.join(released.toDevice, offered.toDevice);
  }
}

void Order::fence(const Warp &warp, Semantics semantics) {
  WarpState &state = stateOf(warp);
  bool isWide = semantics.scope == Scope::Device;
  if (semantics.acquires) {
    History::Node seen =
        grid.history.join(state.observed.toCluster, isWide ? state.observed.toDevice : 0);
    state.clock.acquired = grid.history.join(state.clock.acquired, seen);
  }
  if (semantics.releases) {
    releaseInto(warp, state.atFence);
    state.fenced.toCluster = release(warp);
    if (isWide)
      state.fenced.toDevice = state.fenced.toCluster;
  }
}

void Order::fenceProxy(const Warp &warp, bool shared, bool global) {
  WarpState &state = stateOf(warp);
  Times known = snapshot(warp);
  if (shared)
    state.clock.fencedShared.join(known);
  if (global)
    state.clock.fencedGlobal.join(known);
}

void Order::enqueue(const Warp &warp, Queue queue, LaneMask lanes, const EventRef &event) {
  event->pending = lanes;
  queueOf(warp, queue).push_back({event, lanes});
}

void Order::commit(const Warp &warp, Queue queue, LaneMask lanes) {
  std::vector<Background> &items = queueOf(warp, queue);
  for (size_t i = 0, count = items.size(); i < count; ++i) {
    if ((items[i].lanes & lanes) == 0)
      continue;
    if (LaneMask others = items[i].lanes & ~lanes; others != 0)
      items.push_back({items[i].event, others, items[i].commits});
    items[i].lanes &= lanes;
    ++items[i].commits;
  }
}

void Order::wait(const Warp &warp, Queue queue, LaneMask lanes, uint64_t pendingGroups) {
  std::vector<Background> &items = queueOf(warp, queue);
  for (Background &item : items) {
    if (item.commits <= pendingGroups || (item.lanes & lanes) == 0)
      continue;
    item.event->pending &= ~(item.lanes & lanes);
    item.event->time = stateOf(warp).now;
    item.lanes &= ~lanes;
  }
  std::erase_if(items, [](const Background &item) { return item.lanes == 0; });
}

EventRef Order::issue(const Warp &warp, unsigned lane, Access::Kind kind, Scope scope) {
  auto &[agent, time] = warps[warp.id].issued[lane];
  if (time == 0)
    std::tie(agent, time) = std::pair(addAgent(), 1);
  // Work has odd times. Commits that follow the same work arrive together, at the next even one.
  time += kind == Access::Atomic ? time % 2 : 1 + time % 2;
  EventRef event = begin(warp, kind, Engine::TensorCore, scope);
  event->agent = agent;
  event->time = time;
  return event;
}

Order::Commit Order::startCommit(const Warp &warp, unsigned lane) {
  Commit commit{{issue(warp, lane, Access::Atomic, Scope::Cluster), lane}};
  releaseInto(warp, commit.clock);
  commit.clock.times.raise(commit.step.event->agent, commit.step.event->time);
  return commit;
}

void Order::visit(const Warp &warp, unsigned lane, unsigned rank, const EventRef &event) {
  bool isOwn = rank == warp.block.rank;
  if (!isOwn && !follows(warp, {.cluster = cluster.index(), .agent = clusterAgent(), .time = 1}))
    warp.fault(lane, concat("missing cluster barrier: this access to the shared memory of ",
                            describeBlock(cluster.block(rank).coordinates()),
                            " may come before that block has started"));
  // The block that receives a copy must wait for it, which `finish` checks by its mbarrier.
  if (event->engine == Engine::TensorCore || (event->engine == Engine::Thread && !isOwn))
    visits[{rank, event->agent}] = {event, lane};
}

void Order::finish(const Warp &warp) {
  auto refuse = [&](const std::vector<Background> &copies) {
    if (!copies.empty())
      fail(cluster, {"missing wait", partyOf(warp, 0, "exit"),
                     "ends the block while a TMA copy may still use its shared memory",
                     partyOf(*copies.back().event, firstLane(copies.back().lanes), /*shared=*/true),
                     "wait for the copy first: the memory goes to another block"});
  };
  const Block &block = warp.block;
  for (const Warp &each : block.warps)
    refuse(queueOf(each, Queue::TmaReads));
  for (const auto &[place, mbarrier] : mbarriers)
    if (cluster.rankAt(place) == block.rank)
      refuse(mbarrier.copies);
  for (const auto &[key, visit] : visits) {
    auto outlasts = [&](const Warp &each) { return follows(each, *visit.event); };
    if (key.first != block.rank || std::ranges::any_of(block.warps, outlasts))
      continue;
    if (visit.event->engine == Engine::TensorCore)
      fail(cluster,
           {"missing wait", partyOf(warp, 0, "exit"),
            "ends the block while a commit may still arrive at its mbarrier",
            visit.party("tcgen05.commit"),
            "wait for it, or for a later one of its thread: the memory goes to another block"});
    fail(cluster, {"missing cluster barrier", partyOf(warp, 0, "exit"),
                   "ends the block while another may still use its shared memory",
                   visit.party("other block's access"),
                   "wait for it first, at the cluster's barrier or at an mbarrier"});
  }
}

} // namespace heddle::sim::checks
