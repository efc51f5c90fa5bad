// The part of `Order` that follows mbarriers.
#include "simulator/Cluster.h"
#include "simulator/checks/Order.h"

#include <algorithm>

namespace heddle::sim::checks {

void Order::initialize(const std::byte *barrier) {
  auto [entry, isNew] = phasedBarriers.try_emplace(barrier);
  PhasedBarrier &state = entry->second;
  uint32_t agent = isNew ? addAgent() : state.agent;
  state = {agent, state.phase, state.phase};
}

void Order::requireEndOfPhase(const Warp &warp, unsigned lane, const std::byte *barrier,
                              const char *what) {
  requireEndOfPhase(clockOf(warp), barrier, [&] { return partyOf(warp, lane, what); });
}

void Order::requireEndOfPhase(const Clock &clock, const std::byte *barrier,
                              const std::function<Party()> &party) {
  const PhasedBarrier &state = phasedBarriers[barrier];
  if (state.phase != state.firstPhase &&
      !hasExecuted(clock, {.cluster = cluster.index(), .agent = state.agent, .time = state.phase}))
    fail(cluster, {"mbarrier misuse", party(),
                   concat("at ", describePlace(cluster, barrier, /*shared=*/true),
                          ", is not ordered after a wait for the previous phase"),
                   state.lastArrival.party("previous arrival"),
                   "the barrier expects too few arrivals, or a wait is missing"});
}

void Order::arrive(const Warp &warp, unsigned lane, const std::byte *barrier, bool releases) {
  requireEndOfPhase(warp, lane, barrier, "arrival");
  PhasedBarrier &state = phasedBarriers[barrier];
  state.lastArrival = {begin(warp, Access::Atomic), lane};
  state.arrivals.push_back(state.lastArrival.event);
  releases ? releaseInto(warp, state.gathering) : relaxInto(warp, state.gathering);
}

void Order::arrive(const Commit &commit, const std::byte *barrier) {
  PhasedBarrier &state = phasedBarriers[barrier];
  Step step{commit.event, commit.lane};
  // A multicast reaches blocks that never wait for one another, so it is enough that all which
  // ended the phase before is known to have come. The commit's clock covers its thread's own.
  if (!std::ranges::all_of(
          state.previous, [&](const EventRef &other) { return hasExecuted(commit.clock, *other); }))
    requireEndOfPhase(commit.clock, barrier, [&] { return step.party("tcgen05.commit"); });
  state.arrivals.push_back(commit.event);
  state.lastArrival = step;
  state.gathering.join(commit.clock, grid.history);
}

void Order::signal(const Warp &warp, unsigned lane, const std::byte *barrier,
                   const EventRef &event) {
  PhasedBarrier &state = phasedBarriers[barrier];
  event->pending = laneBit(lane);
  state.copies.push_back({event, laneBit(lane)});
  state.gathering.follow(clockOf(warp));
  state.gathering.executed.raise(warp.seat(), event->time);
}

void Order::signalCopies(const Warp &warp, unsigned lane, const std::byte *barrier) {
  std::vector<Background> &items = warps[warp.seat()].queues[static_cast<size_t>(Queue::Copies)];
  for (Background &item : items)
    if (hasLane(item.lanes, lane)) {
      phasedBarriers[barrier].copies.push_back({item.event, laneBit(lane)});
      item.lanes &= ~laneBit(lane);
    }
  std::erase_if(items, [](const Background &item) { return item.lanes == 0; });
}

void Order::endPhase(const Warp &warp, unsigned lane, const std::byte *barrier, bool early) {
  PhasedBarrier &state = phasedBarriers[barrier];
  auto place = [&] { return describePlace(cluster, barrier, /*shared=*/true); };
  if (early && !state.copies.empty())
    fail(cluster,
         {"mbarrier misuse", partyOf(warp, lane, "operation"),
          concat("ends a phase at ", place(), ", before a copy that signals it has landed"),
          partyOf(*state.copies.back().event, firstLane(state.copies.back().lanes), true),
          "the phase must expect the bytes of all its copies"});
  // A wait knows only the parity of its phase, and so takes the next but one for its own.
  for (const auto &[seat, wait] : std::exchange(state.waits, {}))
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

void Order::passPhase(const Warp &warp, unsigned lane, const std::byte *barrier, bool acquires) {
  PhasedBarrier &state = phasedBarriers[barrier];
  state.waits[warp.seat()] = {begin(warp, Access::Atomic), lane};
  if (state.phase == state.firstPhase)
    return;
  WarpState &waiter = warps[warp.seat()];
  waiter.clock.times.raise(state.agent, state.phase);
  if (acquires)
    return waiter.clock.join(state.completed, grid.history);
  waiter.clock.follow(state.completed);
  waiter.observed.toCluster = grid.history.join(
      waiter.observed.toCluster,
      grid.history.release(cluster.index(), state.completed.times, state.completed.acquired));
}

} // namespace heddle::sim::checks
