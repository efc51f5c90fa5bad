#include "simulator/checks/Order.h"

#include "simulator/Block.h"
#include "simulator/checks/Reports.h"

namespace heddle::sim::checks {

Order::Order(const Block &block, GridOrder &grid)
    : block(block), grid(grid), warps(block.grid().warpsPerBlock()) {}

const Clock &Order::clockOf(const Warp &warp) const { return warps[warp.index()].clock; }

EventRef Order::begin(const Warp &warp, Access::Kind kind, Engine engine, Scope scope) const {
  return EventRef({.instruction = &warp.instruction(),
                   .block = block.index(),
                   .warp = warp.index(),
                   .agent = warp.index(),
                   .time = warps[warp.index()].now,
                   .since = grid.history.size(),
                   .kind = kind,
                   .engine = engine,
                   .scope = scope});
}

bool Order::hasAcquired(const Warp &warp, const Event &event) const {
  return grid.history.covers(clockOf(warp).acquired, event);
}

void Order::releaseInto(const Warp &warp, Clock &clock) {
  WarpState &state = warps[warp.index()];
  clock.join(state.clock, grid.history);
  clock.times.raise(warp.index(), state.now++);
}

History::Node Order::release(const Warp &warp) {
  WarpState &state = warps[warp.index()];
  Times times = state.clock.times;
  times.raise(warp.index(), state.now++);
  return grid.history.release(block.index(), std::move(times), state.clock.acquired);
}

void Order::synchronizeLanes(const Warp &warp) {
  WarpState &state = warps[warp.index()];
  state.clock.times.raise(warp.index(), state.now++);
}

void Order::arrive(const Warp &warp, const Arrival &arrival) {
  Barrier &barrier = barriers[arrival.barrier];
  uint32_t threads =
      arrival.threads != 0 ? arrival.threads : block.grid().warpsPerBlock() * warp.laneCount();
  if (!barrier.first)
    barrier = {{}, arrival.instruction, warp.index(), threads};
  if (barrier.threads != threads)
    fail(block, {"divergent barrier",
                 {"arrival", arrival.instruction, block.index(), warp.index(), 0},
                 concat("at barrier ", arrival.barrier, " counts ", threads,
                        " threads, and another counts ", barrier.threads),
                 {"other arrival", barrier.first, block.index(), barrier.firstWarp, 0},
                 "warps that meet at a barrier must agree on their number"});
  releaseInto(warp, barrier.clock);
}

void Order::completeBarrier(uint32_t barrier, std::span<Warp *const> waiters) {
  for (const Warp *warp : waiters)
    warps[warp->index()].clock.join(barriers[barrier].clock, grid.history);
  barriers.erase(barrier);
}

void Order::observe(const Warp &warp, const Located &located, LaneMask lanes, Semantics semantics) {
  WarpState &state = warps[warp.index()];
  History &history = grid.history;
  for (unsigned lane : EachLane(lanes)) {
    auto found = grid.flags.find(located.pointers[lane]);
    if (found == grid.flags.end())
      continue;
    const auto &[released, owner] = found->second;
    History::Node near = owner == block.index() ? released.toBlock : 0;
    History::Node far = semantics.scope == Scope::Device ? released.toDevice : 0;
    if (semantics.acquires) {
      state.clock.acquired = history.join(state.clock.acquired, history.join(near, far));
    } else {
      state.observed.toBlock = history.join(state.observed.toBlock, near);
      state.observed.toDevice = history.join(state.observed.toDevice, far);
    }
  }
}

void Order::publish(const Warp &warp, const Located &located, LaneMask lanes, Semantics semantics,
                    bool continues) {
  Released offered = warps[warp.index()].fenced;
  if (semantics.releases && lanes != 0)
    offered.toDevice = offered.toBlock = release(warp);
  if (offered.toBlock == 0 && continues)
    return;
  for (unsigned lane : EachLane(lanes)) {
    auto &[released, owner] = grid.flags[located.pointers[lane]];
    if (!continues)
      released = {};
    if (std::exchange(owner, block.index()) != block.index())
      released.toBlock = 0;
    released.toBlock = grid.history.join(released.toBlock, offered.toBlock);
    if (semantics.scope == Scope::Device && hasLane(located.global, lane))
      released.toDevice = grid.history.join(released.toDevice, offered.toDevice);
  }
}

void Order::fence(const Warp &warp, Semantics semantics) {
  WarpState &state = warps[warp.index()];
  bool isWide = semantics.scope == Scope::Device;
  if (semantics.acquires) {
    History::Node seen =
        grid.history.join(state.observed.toBlock, isWide ? state.observed.toDevice : 0);
    state.clock.acquired = grid.history.join(state.clock.acquired, seen);
  }
  if (semantics.releases) {
    state.fenced.toBlock = release(warp);
    if (isWide)
      state.fenced.toDevice = state.fenced.toBlock;
  }
}

void Order::fenceProxy(const Warp &warp, bool shared, bool global) {
  WarpState &state = warps[warp.index()];
  Times known = state.clock.times;
  known.raise(warp.index(), state.now++);
  if (shared)
    state.clock.fencedShared.join(known);
  if (global)
    state.clock.fencedGlobal.join(known);
}

void Order::enqueue(const Warp &warp, Queue queue, LaneMask lanes, const EventRef &event) {
  event->pending = lanes;
  warps[warp.index()].queues[static_cast<size_t>(queue)].push_back({event, lanes});
}

void Order::commit(const Warp &warp, Queue queue, LaneMask lanes) {
  std::vector<Background> &items = warps[warp.index()].queues[static_cast<size_t>(queue)];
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
  WarpState &state = warps[warp.index()];
  std::vector<Background> &items = state.queues[static_cast<size_t>(queue)];
  for (Background &item : items) {
    if (item.commits <= pendingGroups || (item.lanes & lanes) == 0)
      continue;
    item.event->pending &= ~(item.lanes & lanes);
    item.event->time = state.now;
    item.lanes &= ~lanes;
  }
  std::erase_if(items, [](const Background &item) { return item.lanes == 0; });
}

void Order::initialize(const std::byte *barrier) {
  auto [entry, isNew] = phasedBarriers.try_emplace(barrier);
  PhasedBarrier &state = entry->second;
  uint32_t agent = isNew ? warps.size() + phasedBarriers.size() - 1 : state.agent;
  state = {agent, state.phase, state.phase};
}

void Order::arrive(const Warp &warp, unsigned lane, const std::byte *barrier, bool releases) {
  PhasedBarrier &state = phasedBarriers[barrier];
  // Nothing else keeps the arrival from counting towards the phase before.
  if (state.phase != state.firstPhase && clockOf(warp).times.at(state.agent) < state.phase &&
      !hasAcquired(warp, {.block = block.index(),
                          .agent = state.agent,
                          .time = state.phase,
                          .since = state.lastArrival->since}))
    fail(block, {"mbarrier misuse",
                 partyOf(warp, lane, "arrival"),
                 concat("at ", describePlace(block, barrier, /*shared=*/true),
                        ", is not ordered after a wait for the previous phase"),
                 {"previous arrival", state.lastArrival->instruction, block.index(),
                  state.lastArrival->warp, state.lastLane},
                 "the barrier expects too few arrivals, or a wait is missing"});
  state.lastArrival = begin(warp, Access::Atomic);
  state.lastLane = lane;
  if (releases)
    releaseInto(warp, state.gathering);
}

void Order::signal(const std::byte *barrier, unsigned lane, const EventRef &event) {
  event->pending = laneBit(lane);
  phasedBarriers[barrier].copies.push_back({event, laneBit(lane)});
}

void Order::endPhase(const Warp &warp, unsigned lane, const std::byte *barrier, bool early) {
  PhasedBarrier &state = phasedBarriers[barrier];
  if (early && !state.copies.empty())
    fail(block, {"mbarrier misuse", partyOf(warp, lane, "operation"),
                 concat("ends a phase at ", describePlace(block, barrier, /*shared=*/true),
                        ", before a copy that signals it has landed"),
                 partyOf(*state.copies.back().event, firstLane(state.copies.back().lanes), true),
                 "the phase must expect the bytes of all its copies"});
  ++state.phase;
  for (const Background &copy : std::exchange(state.copies, {})) {
    copy.event->pending = 0;
    copy.event->agent = state.agent;
    copy.event->time = state.phase;
  }
  state.completed = state.gathering;
}

void Order::passPhase(const Warp &warp, const std::byte *barrier, bool acquires) {
  const PhasedBarrier &state = phasedBarriers[barrier];
  if (state.phase == state.firstPhase)
    return;
  WarpState &waiter = warps[warp.index()];
  waiter.clock.times.raise(state.agent, state.phase);
  if (acquires)
    waiter.clock.join(state.completed, grid.history);
  else
    waiter.observed.toBlock = grid.history.join(
        waiter.observed.toBlock,
        grid.history.release(block.index(), state.completed.times, state.completed.acquired));
}

void Order::finish(const Warp &warp) const {
  auto refuse = [&](const std::vector<Background> &copies) {
    if (!copies.empty())
      fail(block, {"missing wait", partyOf(warp, 0, "exit"),
                   "ends the block while a bulk copy may still use its shared memory",
                   partyOf(*copies.back().event, firstLane(copies.back().lanes), /*shared=*/true),
                   "wait for the copy first: the memory goes to another block"});
  };
  for (const WarpState &state : warps)
    refuse(state.queues[static_cast<size_t>(Queue::BulkReads)]);
  for (const auto &[place, barrier] : phasedBarriers)
    refuse(barrier.copies);
}

} // namespace heddle::sim::checks
