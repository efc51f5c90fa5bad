#include "simulator/checks/Checker.h"

#include "simulator/Cluster.h"

namespace heddle::sim::checks {

Checker::Checker(const Cluster &cluster, GridChecks &grid)
    : order(cluster, grid.order), uninitialised(cluster), tensorMaps(order, grid.tensorMaps),
      tensorHazards(cluster, order, grid.warnings), grid(grid),
      wgmmaFences(cluster.grid.warpsPerCluster()) {
  // An earlier cluster may have had the same memory.
  grid.shadow.forgetShared(cluster.sharedMemory());
}

void Checker::step(const Warp &warp, LaneMask lanes) {
  if (wgmmaFences[warp.id] != 0)
    noteRegisterUses(warp, lanes);
  uninitialised.step(warp, lanes);
}

std::span<Touch> Checker::gather(const Located &located, uint32_t bytes, bool merges) {
  size_t count = 0;
  for (unsigned lane : EachLane(located.global | located.shared)) {
    if (merges && count != 0 && storage[count - 1].pointer == located.pointers[lane])
      storage[count - 1].lanes |= laneBit(lane);
    else
      storage[count++] = {laneBit(lane), located.pointers[lane], bytes,
                          hasLane(located.shared, lane)};
  }
  return {storage.data(), count};
}

void Checker::check(const Warp &warp, const EventRef &event, std::span<const Touch> touched) {
  if (warp.cluster.size() > 1 || event->engine == Engine::TensorCore)
    for (const Touch &touch : touched)
      if (touch.shared)
        order.visit(warp, firstLane(touch.lanes), warp.cluster.rankAt(touch.pointer), event);
  if (event->kind != Access::Load)
    operandReads.expose(grid.shadow, order.clockOf(warp), warp, touched);
  checkAccess(grid, order, warp, event, touched);
}

void Checker::load(const Warp &warp, const Located &located, uint32_t bytes, Semantics semantics,
                   bool spreads) {
  std::span<Touch> touches = gather(located, bytes, /*merges=*/true);
  if (touches.empty())
    return;
  if (semantics.isStrong())
    order.observe(warp, located, located.global | located.shared, semantics);
  check(warp, order.begin(warp, Access::Load, Engine::Thread, semantics.scope), touches);
  uninitialised.load(warp, touches, spreads);
}

void Checker::store(const Warp &warp, const Located &located, uint32_t bytes, Semantics semantics,
                    const std::byte *values, bool spreads) {
  std::span<Touch> touches = gather(located, bytes, /*merges=*/false);
  for (Touch &touch : touches)
    touch.values = values;
  check(warp, order.begin(warp, Access::Store, Engine::Thread, semantics.scope), touches);
  for (const Touch &touch : touches)
    uninitialised.store(warp, touch, spreads);
  if (semantics.isStrong())
    order.publish(warp, located, located.global | located.shared, semantics, /*continues=*/false);
}

void Checker::update(const Warp &warp, const Located &located, uint32_t bytes, Semantics semantics,
                     LaneMask writers) {
  LaneMask lanes = located.global | located.shared;
  order.observe(warp, located, lanes, semantics);
  std::span<Touch> touches = gather(located, bytes, /*merges=*/true);
  check(warp, order.begin(warp, Access::Atomic, Engine::Thread, semantics.scope), touches);
  uninitialised.load(warp, touches, /*spreads=*/false);
  for (const Touch &touch : touches)
    if (!touch.shared)
      uninitialised.store(warp, touch, /*spreads=*/false);
  order.publish(warp, located, writers & lanes, semantics, /*continues=*/true);
}

void Checker::accessObject(const Warp &warp, const Touch &touch, Access::Kind kind, Scope scope) {
  check(warp, order.begin(warp, kind, Engine::Thread, scope), {&touch, 1});
  if (kind == Access::Store && touch.shared)
    uninitialised.fill(touch.pointer, touch.bytes);
}

void Checker::startCopy(const Warp &warp, const Located &to, const Located &from, uint32_t bytes,
                        std::span<const uint32_t> sizes) {
  std::span<Touch> touches = gather(from, bytes, /*merges=*/false);
  for (Touch &touch : touches)
    touch.bytes = sizes[firstLane(touch.lanes)];
  EventRef read = order.begin(warp, Access::Load, Engine::Copy);
  order.enqueue(warp, Queue::Copies, to.shared, read);
  check(warp, read, touches);

  touches = gather(to, bytes, /*merges=*/false);
  for (Touch &touch : touches) {
    if (unsigned lane = firstLane(touch.lanes); sizes[lane] != 0) {
      constexpr uint64_t goldenRatio = 0x9e3779b97f4a7c15;
      uint64_t end = reinterpret_cast<uintptr_t>(from.pointers[lane]) + sizes[lane];
      touch.source = end * goldenRatio >> 48;
    }
    uninitialised.fill(touch.pointer, bytes);
  }
  EventRef write = order.begin(warp, Access::Store, Engine::Copy);
  order.enqueue(warp, Queue::Copies, to.shared, write);
  check(warp, write, touches);
}

void Checker::readOperand(const Warp &warp, std::span<const std::byte *const> chunks) {
  EventRef event = order.begin(warp, Access::Load, Engine::Mma);
  order.enqueue(warp, Queue::Mmas, warp.allLanes(), event);
  checkOperand(grid, order, warp, warp.allLanes(), event, chunks);
  operandReads.add(event, chunks);
  uninitialised.loadOperand(warp, chunks);
}

void Checker::startTmaLoad(const Warp &warp, const Touch &shared, std::span<const Touch> global,
                           const std::byte *mbarrier) {
  auto start = [&](Access::Kind kind, Scope scope, std::span<const Touch> touches) {
    EventRef event = order.begin(warp, kind, Engine::Tma, scope);
    order.track(warp, firstLane(shared.lanes), mbarrier, event);
    check(warp, event, touches);
  };
  const Touch object{shared.lanes, mbarrier, sizeof(uint64_t), /*shared=*/true};
  start(Access::Atomic, Scope::Cluster, {&object, 1});
  start(Access::Load, Scope::None, global);
  start(Access::Store, Scope::None, {&shared, 1});
  uninitialised.fill(shared.pointer, shared.bytes);
  order.requireEndOfPhase(warp, firstLane(shared.lanes), mbarrier, "TMA copy");
}

void Checker::startTmaStore(const Warp &warp, const Touch &shared, std::span<const Touch> global,
                            bool reduces) {
  EventRef read = order.begin(warp, Access::Load, Engine::Tma);
  EventRef write = reduces ? order.begin(warp, Access::Atomic, Engine::Tma, Scope::Device)
                           : order.begin(warp, Access::Store, Engine::Tma);
  order.enqueue(warp, Queue::TmaReads, shared.lanes, read);
  order.enqueue(warp, Queue::TmaWrites, shared.lanes, write);
  check(warp, read, {&shared, 1});
  check(warp, write, global);
}

void Checker::storeAllocation(const Warp &warp, const std::byte *word) {
  // The warp acts as one, before and after.
  order.synchronizeLanes(warp);
  accessObject(warp, {laneBit(0), word, sizeof(uint32_t), /*shared=*/true}, Access::Store);
  order.synchronizeLanes(warp);
  grid.allocationWords.insert(word);
}

void Checker::accessTensor(const Warp &warp, unsigned lane, const TensorAccess &access) {
  EventRef event = tensorHazards.access(warp, lane, access);
  for (const std::vector<const std::byte *> &chunks : access.operands) {
    checkOperand(grid, order, warp, laneBit(lane), event, chunks);
    operandReads.add(event, chunks);
  }
  uninitialised.accessTensor(warp, lane, access);
}

Order::Commit Checker::commitTensorWork(const Warp &warp, unsigned lane,
                                        std::span<std::byte *const> mbarriers) {
  tensorHazards.fenceBefore(warp);
  Order::Commit commit = order.startCommit(warp, lane);
  for (const std::byte *mbarrier : mbarriers) {
    const Touch object{laneBit(lane), mbarrier, sizeof(uint64_t), /*shared=*/true};
    check(warp, commit.step.event, {&object, 1});
  }
  return commit;
}

} // namespace heddle::sim::checks
