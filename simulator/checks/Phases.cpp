// The part of `Order` that follows mbarriers.
#include "simulator/Cluster.h"
#include "simulator/checks/Order.h"

#include <algorithm>

namespace heddle::sim::checks {

void Order::initialize(const std::byte *mbarrier) {
  auto [entry, isNew] = mbarriers.try_emplace(mbarrier);
  MbarrierState &state = entry->second;
  uint32_t agent = isNew ? addAgent() : state.agent;
  state = {agent, state.phase, state.phase};
}

void Order::requireEndOfPhase(const Warp &warp, unsigned lane, const std::byte *mbarrier,
                              const char *what) {
  requireEndOfPhase(clockOf(warp), mbarrier, [&] { return partyOf(warp, lane, what); });
}

void Order::requireEndOfPhase(const Clock &clock, const std::byte *mbarrier,
                              const std::function<Party()> &party) {
  const MbarrierState &state = mbarriers[mbarrier];
  if (state.phase != state.firstPhase &&
      !hasExecuted(clock, {.cluster = cluster.index(), .agent = state.agent, .time = state.phase}))
    fail(cluster, {"mbarrier misuse", party(),
                   concat("at ", describePlace(cluster, mbarrier, /*shared=*/true),
                          ", is not ordered after a wait for the previous phase"),
                   state.lastArrival.party("previous arrival"),
                   "the mbarrier expects too few arrivals, or a wait is missing"});
}

void Order::arrive(const Warp &warp, unsigned lane, const std::byte *mbarrier, bool releases) {
  requireEndOfPhase(warp, lane, mbarrier, "arrival");
  MbarrierState &state = mbarriers[mbarrier];
  state.lastArrival = {begin(warp, Access::Atomic), lane};
  state.arrivals.push_back(state.lastArrival.event);
  releaseInto(warp, state.gathering, releases);
}

void Order::arrive(const Commit &commit, const std::byte *mbarrier) {
  MbarrierState &state = mbarriers[mbarrier];
  const Step &step = commit.step;
  // A multicast reaches blocks that never wait for one another. So it is enough to know that every
  // arrival of the previous phase has come. The commit's clock covers those of its own thread.
  if (!std::ranges::all_of(
          state.previous, [&](const EventRef &other) { return hasExecuted(commit.clock, *other); }))
    requireEndOfPhase(commit.clock, mbarrier, [&] { return step.party("tcgen05.commit"); });
  state.arrivals.push_back(step.event);
  state.lastArrival = step;
  state.gathering.join(commit.clock, grid.history);
}

void Order::track(const Warp &warp, unsigned lane, const std::byte *mbarrier,
                  const EventRef &event) {
  MbarrierState &state = mbarriers[mbarrier];
  event->pending = laneBit(lane);
  state.copies.push_back({event, laneBit(lane)});
  state.gathering.follow(clockOf(warp));
  state.gathering.executed.raise(warp.id, event->time);
}

void Order::trackCopies(const Warp &warp, unsigned lane, const std::byte *mbarrier) {
  std::vector<Background> &items = queueOf(warp, Queue::Copies);
  for (Background &item : items)
    if (hasLane(item.lanes, lane)) {
      mbarriers[mbarrier].copies.push_back({item.event, laneBit(lane)});
      item.lanes &= ~laneBit(lane);
    }
  std::erase_if(items, [](const Background &item) { return item.lanes == 0; });
}

void Order::endPhase(const Warp &warp, unsigned lane, const std::byte *mbarrier, bool early) {
  MbarrierState &state = mbarriers[mbarrier];
  auto place = [&] { return describePlace(cluster, mbarrier, /*shared=*/true); };
  if (early && !state.copies.empty())
    fail(cluster, {"mbarrier misuse", partyOf(warp, lane, "operation"),
                   concat("ends a phase at ", place(), ", before a copy that it counts has landed"),
                   partyOf(*state.copies.back().event, firstLane(state.copies.back().lanes), true),
                   "the phase must expect the bytes of all its copies"});
  // A wait knows only the parity of its phase, so a late one mistakes the phase after next for it.
  for (const auto &[warpId, wait] : std::exchange(state.waits, {}))
    if (!hasExecuted(state.gathering, *wait.event))
      fail(cluster,
           {"mbarrier misuse", state.lastArrival.party("arrival"),
            concat("ends a phase at ", place(),
                   ", while a warp may still be waiting for the one before"),
            wait.party("wait"),
            "a slow warp would then hang: order each wait before an arrival that follows"});
  ++state.phase;
  state.previous = std::exchange(state.arrivals, {});
  for (const Background &copy : std::exchange(state.copies, {})) {
    copy.event->pending = 0;
    copy.event->agent = state.agent;
    copy.event->time = state.phase;
    state.previous.push_back(copy.event);
  }
  state.completed = state.gathering;
}

void Order::passPhase(const Warp &warp, unsigned lane, const std::byte *mbarrier, bool acquires) {
  MbarrierState &state = mbarriers[mbarrier];
  state.waits[warp.id] = {begin(warp, Access::Atomic), lane};
  if (state.phase == state.firstPhase)
    return;
  WarpState &waiter = warps[warp.id];
  waiter.clock.times.raise(state.agent, state.phase);
  if (acquires)
    return waiter.clock.join(state.completed, grid.history);
  waiter.clock.follow(state.completed);
  waiter.observed.toCluster = grid.history.join(
      waiter.observed.toCluster,
      grid.history.release(cluster.index(), state.completed.times, state.completed.acquired));
}

} // namespace heddle::sim::checks
