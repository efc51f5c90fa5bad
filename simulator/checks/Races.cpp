#include "simulator/checks/Races.h"

#include "simulator/Block.h"

#include <algorithm>

namespace heddle::sim::checks {
namespace {

/// How many accesses of one kind to the same bytes are kept when none is ordered after another.
/// Without a limit, a word that every block reads would make checking quadratic in the grid.
constexpr unsigned keptOfOtherBlocks = 2;
constexpr unsigned keptOfThisBlock = 64;

/// Ignores the order of the instructions, which is exact for code that assigns a register once.
bool addressComesFromMemory(const Program &program, const Instruction &store) {
  auto function = std::ranges::find_if(program.functions, [&](const Function &each) {
    return std::less_equal<>()(each.code.data(), &store) &&
           std::less<>()(&store, each.code.data() + each.code.size());
  });
  std::set<uint32_t> loaded;
  auto isLoaded = [&](Register reg) { return loaded.contains(reg.offset); };
  for (size_t known = SIZE_MAX; std::exchange(known, loaded.size()) != loaded.size();)
    for (const Instruction &each : function->code)
      if (each.operands.flow == Flow::Loads || std::ranges::any_of(each.operands.reads, isLoaded))
        for (Register reg : each.operands.writes)
          loaded.insert(reg.offset);
  return isLoaded(store.operands.address);
}

/// One event's visit to one granule after another.
class Visit {
public:
  Visit(GridChecks &grid, const Order &order, const Warp &warp, const EventRef &event)
      : grid(grid), shadow(grid.shadow), order(order), warp(warp), clock(order.clockOf(warp)),
        reference(event), event(*event) {}

  void run(const Touch &next) {
    touch = &next;
    auto begin = reinterpret_cast<uintptr_t>(next.pointer);
    uintptr_t end = begin + next.bytes;
    for (granule = begin - begin % granuleBytes; granule < end; granule += granuleBytes) {
      unsigned from = std::max(begin, granule) - granule;
      unsigned to = std::min<uintptr_t>(end - granule, granuleBytes);
      bytes = (1U << to) - (1U << from);
      visitGranule();
    }
  }

  void readWithoutRecord(std::span<const std::byte *const> chunks) {
    const Touch whole{.lanes = warp.allLanes(), .shared = true};
    touch = &whole;
    bytes = wholeGranule;
    // Neighbouring chunks mostly come from one store, which is judged once.
    const Event *cleared = nullptr;
    for (const std::byte *chunk : chunks) {
      granule = reinterpret_cast<uintptr_t>(chunk);
      for (uint32_t link = shadow.listAt(granule); link != 0; link = shadow[link].next) {
        Record &record = shadow[link];
        if (&*record.event == cleared || record.event->kind == Access::Load)
          continue;
        resolveConflict(record);
        if (record.event->pending == 0 && isOrderedLocally(record))
          cleared = &*record.event;
      }
    }
    touch = nullptr;
  }

private:
  void visitGranule() {
    uint32_t &list = shadow.listAt(granule);
    near = far = 0;
    bool recorded = false;
    for (uint32_t *link = &list; *link != 0;) {
      Record &record = shadow[*link];
      const Event &other = *record.event;
      if ((record.bytes & bytes) == 0) {
        link = &record.next;
        continue;
      }
      if (&other == &event) {
        if (event.kind == Access::Store && event.scope == Scope::None && !storesTheSame(record))
          reportRace(record);
        if (record.bytes == bytes) {
          record.lanes |= touch->lanes;
          recorded = true;
        }
      } else if (conflictsWith(other)) {
        resolveConflict(record);
      } else if (other.kind == event.kind && other.scope == event.scope) {
        // Whatever would race with the older access will race with this one.
        if (isOrderedLocally(record))
          record.bytes &= ~bytes;
        else if (isOwn(record))
          record.lanes &= record.bytes == bytes ? ~touch->lanes : record.lanes;
        else if (isOneTooMany(other))
          record.bytes &= ~bytes;
      }
      if (record.bytes == 0 || record.lanes == 0)
        shadow.remove(*link);
      else
        link = &record.next;
    }
    if (!recorded)
      shadow.prepend(list, {reference, touch->lanes, bytes, touch->source});
  }

  bool isOneTooMany(const Event &other) {
    return other.block == event.block ? ++near > keptOfThisBlock : ++far > keptOfOtherBlocks;
  }

  bool conflictsWith(const Event &other) const {
    if (other.kind == Access::Load && event.kind == Access::Load)
      return false;
    Scope needed = other.block == event.block ? Scope::Block : Scope::Device;
    return std::min(other.scope, event.scope) < needed;
  }

  /// Whether this warp made the access, and it is over.
  bool isOwn(const Record &record) const {
    const Event &other = *record.event;
    return other.block == event.block && other.agent == event.warp &&
           (other.pending & record.lanes) == 0;
  }

  bool isOrderedLocally(const Record &record) const {
    const Event &other = *record.event;
    if (other.block != event.block || (other.pending & record.lanes) != 0)
      return false;
    if (clock.times.covers(other))
      return true;
    // In shared memory each lane is a thread of its own, but a whole warp waits for a product.
    return other.agent == event.warp && (!touch->shared || other.engine == Engine::Product ||
                                         std::has_single_bit(record.lanes | touch->lanes));
  }

  bool isOrdered(const Record &record) const {
    return isOrderedLocally(record) ||
           ((record.event->pending & record.lanes) == 0 && order.hasAcquired(warp, *record.event));
  }

  void resolveConflict(Record &record) {
    const Event &other = *record.event;
    if (isOrdered(record)) {
      if (event.kind == Access::Load && event.engine >= Engine::Product)
        checkProxy(record);
    } else if (!isHarmless(record)) {
      reportRace(record);
    } else {
      // Stores of one value are kept side by side, since a reader may rely on any of them.
      if (other.kind == Access::Store && event.kind == Access::Store && isOneTooMany(other))
        record.bytes &= ~bytes;
      return;
    }
    if (event.kind == Access::Store && event.scope == Scope::None)
      record.bytes &= ~bytes;
  }

  bool storesTheSame(const Record &record) const {
    const Event &other = *record.event;
    if (event.engine == Engine::Copy)
      return other.engine == Engine::Copy && record.bytes == bytes &&
             record.source == touch->source;
    if (!touch->values || other.pending != 0)
      return false;
    for (unsigned byte : EachLane(record.bytes & bytes)) {
      const std::byte *place = hostPointer(granule + byte);
      auto valueOf = [&](LaneMask lanes) {
        return touch->values[size_t{firstLane(lanes)} * touch->bytes + (place - touch->pointer)];
      };
      if (valueOf(touch->lanes) != (&other == &event ? valueOf(record.lanes) : *place))
        return false;
    }
    return true;
  }

  /// Whether the bytes at stake hold the same value in whichever order the two accesses happen.
  bool isHarmless(const Record &record) const {
    const Event &other = *record.event;
    if (other.kind == Access::Atomic || event.kind == Access::Atomic)
      return false;
    if (other.kind == Access::Store && event.kind == Access::Store)
      return storesTheSame(record);
    // The stores on record all wrote one value. A load is safe if it follows any of them, and a
    // store if it repeats one that the load was checked against.
    ByteMask unsettled = record.bytes & bytes;
    for (uint32_t link = shadow.listAt(granule); link != 0; link = shadow[link].next) {
      const Record &twin = shadow[link];
      if (twin.event->kind != Access::Store || &*twin.event == &event ||
          (twin.bytes & unsettled) == 0)
        continue;
      if (event.kind == Access::Load
              ? isOrdered(twin) || (isOwn(twin) && (touch->lanes & ~twin.lanes) == 0)
              : !isOrdered(twin) && storesTheSame(twin))
        unsettled &= ~twin.bytes;
    }
    return unsettled == 0;
  }

  /// A read through the asynchronous proxy, of what was written before it.
  void checkProxy(const Record &record) const {
    const Event &other = *record.event;
    if (other.engine == Engine::Bulk ||
        (touch->shared ? clock.fencedShared : clock.fencedGlobal).covers(other) ||
        !isOrderedLocally(record))
      return;
    auto finding = [&] {
      return describe(record, "missing proxy fence", "may not see",
                      "fence.proxy.async must come between them, after any wait for the store");
    };
    if (other.engine != Engine::Copy || event.engine != Engine::Product)
      fail(warp.block(), finding());
    if (grid.warnings.isNew(copyProxyWarning, *event.instruction))
      grid.warnings.add(copyProxyWarning, warp.block(), finding());
  }

  bool isIndirect(const Event &store) const {
    auto [entry, isNew] = grid.indirectStores.try_emplace(store.instruction);
    if (isNew)
      entry->second = addressComesFromMemory(warp.block().grid().program, *store.instruction);
    return entry->second;
  }

  bool isScatter(const Event &other) const {
    if (event.kind != Access::Store || other.kind != Access::Store)
      return false;
    if (&other == &event && !touch->shared)
      return true;
    // One store of the source may be many instructions.
    const SourcePlace &here = event.instruction->origin.source;
    const SourcePlace &there = other.instruction->origin.source;
    return here.file == there.file && here.position.line == there.position.line &&
           isIndirect(event) && isIndirect(other);
  }

  bool isScalarUpdate(const Event &other) const {
    const Event &load = event.kind == Access::Load ? event : other;
    const Event &store = event.kind == Access::Load ? other : event;
    return !touch->shared && other.block == event.block && load.kind == Access::Load &&
           store.kind == Access::Store && load.scalar && store.scalar &&
           load.instruction->origin.position.line <= store.instruction->origin.position.line;
  }

  [[gnu::noinline]] void reportRace(const Record &record) const {
    const Event &other = *record.event;
    auto warn = [&](std::string_view name, std::string_view kind, const char *advice) {
      if (grid.warnings.isNew(name, *(event.kind == Access::Store ? event : other).instruction))
        grid.warnings.add(name, warp.block(), describe(record, kind, "races with", advice));
    };
    bool byThreads = event.engine == Engine::Thread && other.engine == Engine::Thread;
    if (byThreads && isScatter(other))
      return warn(scatterWarning, "scatter with repeated indices",
                  "which of the values stays is not defined");
    if (byThreads && isScalarUpdate(other))
      return warn(scalarUpdateWarning, "scalar update without a barrier",
                  "a slow warp may load the new value; a barrier before the store prevents that");

    if (&other != &event && (other.pending & record.lanes) != 0)
      fail(
          warp.block(),
          describe(record, other.kind == Access::Load ? "overwritten while in use" : "missing wait",
                   "comes before the wait for",
                   "wait for it first, and then pass a barrier if another thread did the waiting"));
    const char *advice = "no barrier, and no release and acquire, comes between them";
    if (other.block != event.block)
      advice = "blocks are ordered only by a release and an acquire whose scope holds both";
    else if (other.agent != other.warp)
      advice = "nothing orders this thread after the phase of the copy's mbarrier";
    else if (other.engine != Engine::Thread)
      advice = "a barrier must follow the wait, which holds only for the thread that waits";
    fail(warp.block(), describe(record, touch->shared ? "shared-memory race" : "global-memory race",
                                "races with", advice));
  }

  Finding describe(const Record &record, std::string_view kind, std::string_view verb,
                   std::string advice) const {
    // Name two different lanes where there is a choice.
    auto pick = [](LaneMask lanes, LaneMask avoided) {
      return firstLane((lanes & ~avoided) != 0 ? lanes & ~avoided : lanes);
    };
    unsigned otherLane = pick(record.lanes, touch->lanes);
    Party earlier = partyOf(*record.event, otherLane, touch->shared);
    const std::byte *place = hostPointer(granule + firstLane(record.bytes & bytes));
    std::string relation = concat(verb, record.event->kind == Access::Atomic ? " an " : " a ",
                                  earlier.what.substr(earlier.what.find(' ') + 1), " at ",
                                  describePlace(warp.block(), place, touch->shared));
    return {kind, partyOf(event, pick(touch->lanes, laneBit(otherLane)), touch->shared),
            std::move(relation), std::move(earlier), std::move(advice)};
  }

  GridChecks &grid;
  Shadow &shadow;
  const Order &order;
  const Warp &warp;
  const Clock &clock;
  const EventRef &reference;
  const Event &event;
  const Touch *touch = nullptr;
  uintptr_t granule = 0;
  ByteMask bytes = 0;
  /// The records like this one that have been kept, of this block and of others.
  unsigned near = 0;
  unsigned far = 0;
};

} // namespace

void checkAccess(GridChecks &grid, const Order &order, const Warp &warp, const EventRef &event,
                 std::span<const Touch> touches) {
  Visit visit(grid, order, warp, event);
  for (const Touch &touch : touches)
    visit.run(touch);
}

void checkFactor(GridChecks &grid, const Order &order, const Warp &warp, const EventRef &event,
                 std::span<const std::byte *const> chunks) {
  Visit(grid, order, warp, event).readWithoutRecord(chunks);
}

} // namespace heddle::sim::checks
