#include "simulator/checks/Races.h"

#include "simulator/Cluster.h"

#include <algorithm>

namespace heddle::sim::checks {
namespace {

/// How many accesses of one kind to the same bytes are kept when none is ordered after another.
/// Without a limit, a word that every block reads would make checking quadratic in the grid.
constexpr unsigned keptOfOtherClusters = 2;
constexpr unsigned keptOfThisCluster = 64;

/// It ignores the order of instructions, and so is exact only if each register is assigned once.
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

  void run(std::span<const Touch> touches) {
    unsigned preferredBytes = chooseGranule(touches);
    for (const Touch *next = touches.data(), *last = next + touches.size(); next != last;) {
      touch = next++;
      auto begin = reinterpret_cast<uintptr_t>(touch->pointer);
      uintptr_t end = begin + touch->bytes;
      for (uintptr_t at = begin; at < end; at = granule.begin + granule.bytes) {
        granule = touch->shared ? shadow.sharedAt(at) : shadow.globalAt(at, preferredBytes);
        mine = {
            touch->lanes,
            byteRange(at - granule.begin, std::min<uintptr_t>(end - granule.begin, granule.bytes)),
            touch->source, static_cast<int8_t>(begin - granule.begin)};
        // Global memory is checked between warps, so there one record can stand for many lanes.
        while (!touch->shared && at == begin && next != last && extendPiece(*next))
          ++next;
        visitGranule();
      }
    }
  }

  void readWithoutRecord(LaneMask lanes, std::span<const std::byte *const> chunks) {
    const Touch whole{.shared = true};
    touch = &whole;
    mine = {lanes, byteRange(0, sharedGranuleBytes)};
    for (const std::byte *chunk : chunks) {
      granule = shadow.sharedAt(reinterpret_cast<uintptr_t>(chunk));
      for (uint32_t link = *granule.list; link != 0; link = shadow[link].next) {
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
  unsigned chooseGranule(std::span<const Touch> touches) const {
    if (event.kind == Access::Atomic)
      return sizeof(uint32_t);
    if (touches.empty() || touches[0].bytes >= maxGranuleBytes)
      return maxGranuleBytes;
    ptrdiff_t stride = touches.size() > 1 ? touches[1].pointer - touches[0].pointer : 0;
    return stride > 0 && stride < maxGranuleBytes ? maxGranuleBytes : sharedGranuleBytes;
  }

  /// Takes the next lane's access into `mine`, if it keeps the stride and stays in the granule.
  bool extendPiece(const Touch &next) {
    uintptr_t offset = reinterpret_cast<uintptr_t>(next.pointer) - granule.begin;
    const Touch &previous = (&next)[-1];
    ptrdiff_t stride = next.pointer - previous.pointer;
    if (offset >= granule.bytes || offset + next.bytes > granule.bytes ||
        next.lanes != previous.lanes << 1 || stride < previous.bytes ||
        (mine.stride != 0 && stride != mine.stride))
      return false;
    mine.lanes |= next.lanes;
    mine.bytes |= byteRange(offset, offset + next.bytes);
    mine.stride = stride;
    return true;
  }

  void visitGranule() {
    uint32_t &list = *granule.list;
    if (event.kind == Access::Store && !touch->shared)
      noteOwnLoad();
    keptHere = keptElsewhere = 0;
    bool recorded = false;
    for (uint32_t *link = &list; *link != 0;) {
      Record &record = shadow[*link];
      const Event &other = *record.event;
      if ((record.bytes & mine.bytes) == 0 || &other == cleared) {
        link = &record.next;
        continue;
      }
      if (&other == &event) {
        if (event.kind == Access::Store && event.scope == Scope::None && !storesTheSame(record))
          reportRace(record);
        if (record.bytes == mine.bytes) {
          record.lanes |= touch->shared ? mine.lanes : 0;
          recorded = true;
        }
      } else if (conflictsWith(other)) {
        if (!clears(other))
          resolveConflict(record);
      } else if (other.kind == event.kind && other.scope == event.scope) {
        // Whatever would race with the older access will race with this one.
        if (isOrderedLocally(record))
          record.bytes &= ~mine.bytes;
        else if (isOwn(record))
          record.lanes &= record.bytes == mine.bytes ? ~mine.lanes : record.lanes;
        else if (isOneTooMany(other))
          record.bytes &= ~mine.bytes;
      }
      if (record.bytes == 0 || record.lanes == 0)
        shadow.remove(*link);
      else
        link = &record.next;
    }
    if (!recorded)
      shadow.prepend(list, reference, mine, touch->shared);
  }

  /// The usual case: a thread loads what was stored before a barrier. Neighbouring lanes mostly
  /// read from one store, which is then judged once.
  bool clears(const Event &other) {
    if (event.kind != Access::Load || event.engine != Engine::Thread || other.pending != 0 ||
        other.cluster != event.cluster || !clock.times.covers(other))
      return false;
    cleared = &other;
    return true;
  }

  bool isOneTooMany(const Event &other) {
    return other.cluster == event.cluster ? ++keptHere > keptOfThisCluster
                                          : ++keptElsewhere > keptOfOtherClusters;
  }

  bool isOfThisBlock(const Event &other) const {
    const Block &block = warp.block;
    return other.cluster == event.cluster &&
           other.warp - (event.warp - warp.index) < block.grid.warpsPerBlock();
  }

  bool conflictsWith(const Event &other) const {
    if (other.kind == Access::Load && event.kind == Access::Load)
      return false;
    Scope needed = Scope::Device;
    if (other.cluster == event.cluster)
      needed = isOfThisBlock(other) ? Scope::Block : Scope::Cluster;
    return std::min(other.scope, event.scope) < needed;
  }

  /// Whether this warp made the access, and it is over.
  bool isOwn(const Record &record) const {
    const Event &other = *record.event;
    return other.cluster == event.cluster && other.agent == event.warp &&
           (other.pending & record.lanes) == 0;
  }

  bool isOrderedLocally(const Record &record) const {
    const Event &other = *record.event;
    if (other.cluster != event.cluster || (other.pending & record.lanes) != 0)
      return false;
    if (clock.times.covers(other))
      return true;
    // In shared memory each lane is a thread of its own, but a whole warp waits for an MMA.
    return other.agent == event.warp && (!touch->shared || other.engine == Engine::Mma ||
                                         std::has_single_bit(record.lanes | mine.lanes));
  }

  bool isOrdered(const Record &record) const {
    return isOrderedLocally(record) ||
           ((record.event->pending & record.lanes) == 0 && order.hasAcquired(warp, *record.event));
  }

  void resolveConflict(Record &record) {
    const Event &other = *record.event;
    if (isOrdered(record)) {
      if (event.kind == Access::Load
              ? event.engine >= Engine::Mma
              : event.engine == Engine::Tma && touch->shared && other.engine == Engine::Thread &&
                    other.kind == Access::Load)
        checkProxy(record);
    } else if (!isHarmless(record)) {
      reportRace(record);
    } else {
      // Stores of one value are kept side by side, since a reader may rely on any of them.
      if (other.kind == Access::Store && event.kind == Access::Store && isOneTooMany(other))
        record.bytes &= ~mine.bytes;
      return;
    }
    if (event.kind == Access::Store && event.scope == Scope::None)
      record.bytes &= ~mine.bytes;
  }

  bool storesTheSame(const Record &record) const {
    const Event &other = *record.event;
    if (event.engine == Engine::Copy)
      return other.engine == Engine::Copy && record.bytes == mine.bytes &&
             record.source == mine.source;
    if (!touch->values || other.pending != 0)
      return false;
    for (unsigned byte : EachLane(record.bytes & mine.bytes)) {
      auto valueOf = [&](const Piece &piece) {
        size_t steps = piece.stepsTo(byte);
        return touch->values[(firstLane(piece.lanes) + steps) * touch->bytes +
                             (byte - piece.start - steps * piece.stride)];
      };
      if (valueOf(mine) !=
          (&other == &event ? valueOf(record) : *hostPointer(granule.begin + byte)))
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
    ByteMask unsettled = record.bytes & mine.bytes;
    for (uint32_t link = *granule.list; link != 0; link = shadow[link].next) {
      const Record &twin = shadow[link];
      if (twin.event->kind != Access::Store || &*twin.event == &event ||
          (twin.bytes & unsettled) == 0)
        continue;
      if (event.kind == Access::Load
              ? isOrdered(twin) || (isOwn(twin) && (mine.lanes & ~twin.lanes) == 0)
              : !isOrdered(twin) && storesTheSame(twin))
        unsettled &= ~twin.bytes;
    }
    return unsettled == 0;
  }

  /// Stock Triton reads the address of its tensor memory between two barriers, and then gives that
  /// word to TMA without a fence.
  bool loadsAllocation(const Record &record) const {
    return record.event->kind == Access::Load && std::popcount(record.bytes) == sizeof(uint32_t) &&
           grid.allocationWords.contains(
               hostPointer(granule.begin + std::countr_zero(record.bytes)));
  }

  /// A read through the asynchronous proxy of what was written before it, or a write through it
  /// over what threads have read.
  void checkProxy(const Record &record) const {
    const Event &other = *record.event;
    if (other.engine == Engine::Tma ||
        (touch->shared ? clock.fencedShared : clock.fencedGlobal).covers(other) ||
        !isOrderedLocally(record) || loadsAllocation(record))
      return;
    auto finding = [&] {
      if (other.kind == Access::Load)
        return describe(record, "missing proxy fence", "may overtake",
                        "fence.proxy.async must come between the load and the buffer's release");
      return describe(record, "missing proxy fence", "may not see",
                      "fence.proxy.async must come between them, after any wait for the store");
    };
    if (other.engine != Engine::Copy || event.engine == Engine::Tma)
      fail(warp.cluster, finding());
    grid.warnings.add(copyProxyWarning, warp.cluster, *event.instruction, finding);
  }

  bool isIndirect(const Event &store) const {
    auto [entry, isNew] = grid.indirectStores.try_emplace(store.instruction);
    if (isNew)
      entry->second = addressComesFromMemory(warp.grid.program, *store.instruction);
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

  /// Several warps hold copies of a value, and one of them stores its update.
  bool isScalarUpdate(const Event &other) const {
    const Event &load = event.kind == Access::Load ? event : other;
    const Event &store = event.kind == Access::Load ? other : event;
    return isOfThisBlock(other) && store.updates == load.instruction;
  }

  void noteOwnLoad() {
    for (uint32_t link = *granule.list; link != 0; link = shadow[link].next) {
      const Record &record = shadow[link];
      if (record.event->kind == Access::Load && isOwn(record) && record.start == mine.start &&
          firstLane(record.lanes) == firstLane(mine.lanes)) {
        event.updates = record.event->instruction;
        return;
      }
    }
  }

  [[gnu::noinline]] void reportRace(const Record &record) const {
    const Event &other = *record.event;
    auto warn = [&](std::string_view name, std::string_view kind, const char *advice) {
      const Event &store = event.kind == Access::Store ? event : other;
      grid.warnings.add(name, warp.cluster, *store.instruction,
                        [&] { return describe(record, kind, "races with", advice); });
    };
    bool byThreads = event.engine == Engine::Thread && other.engine == Engine::Thread;
    if (byThreads && isScatter(other))
      return warn(scatterWarning, "scatter with repeated indices",
                  "which of the values stays is not defined");
    if (byThreads && isScalarUpdate(other))
      return warn(scalarUpdateWarning, "update without a barrier",
                  "a slow warp may load the new value; a barrier before the store prevents that");

    bool byTensorCore = other.engine == Engine::TensorCore;
    if (&other != &event && (byTensorCore || (other.pending & record.lanes) != 0))
      fail(warp.cluster,
           describe(record,
                    other.kind == Access::Load ? "overwritten while in use" : "missing wait",
                    "comes before the wait for",
                    byTensorCore ? commitAdvice
                                 : "wait for it first, and then pass a barrier if another thread "
                                   "did the waiting"));
    const char *advice = "no barrier, and no release and acquire, comes between them";
    if (other.cluster != event.cluster)
      advice = "blocks are ordered only by a release and an acquire whose scope holds both";
    else if (other.agent != other.warp)
      advice = "nothing orders this thread after the phase of the copy's mbarrier";
    else if (other.engine != Engine::Thread)
      advice = "a barrier must follow the wait, which holds only for the thread that waits";
    fail(warp.cluster, describe(record, touch->shared ? "shared-memory race" : "global-memory race",
                                "races with", advice));
  }

  Finding describe(const Record &record, std::string_view kind, std::string_view verb,
                   std::string advice) const {
    unsigned byte = std::countr_zero(record.bytes & mine.bytes);
    // Within one warp, name two different lanes where there is a choice.
    bool oneWarp = record.event->cluster == event.cluster && record.event->warp == event.warp;
    auto pick = [=](const Piece &piece, LaneMask avoided) {
      if (piece.stride != 0)
        return firstLane(piece.lanes) + piece.stepsTo(byte);
      return firstLane(oneWarp && (piece.lanes & ~avoided) != 0 ? piece.lanes & ~avoided
                                                                : piece.lanes);
    };
    unsigned otherLane = pick(record, mine.lanes);
    Party earlier = partyOf(*record.event, otherLane, touch->shared);
    const std::byte *place = hostPointer(granule.begin + byte);
    std::string relation = concat(verb, record.event->kind == Access::Atomic ? " an " : " a ",
                                  earlier.what.substr(earlier.what.find(' ') + 1), " at ",
                                  describePlace(warp.cluster, place, touch->shared));
    return {kind, partyOf(event, pick(mine, laneBit(otherLane)), touch->shared),
            std::move(relation), std::move(earlier), std::move(advice)};
  }

  GridChecks &grid;
  Shadow &shadow;
  const Order &order;
  const Warp &warp;
  const Clock &clock;
  const EventRef &reference;
  Event &event;
  const Touch *touch = nullptr;
  Shadow::Granule granule;
  Piece mine;
  /// The records like this one that have been kept, of this cluster and of others.
  unsigned keptHere = 0, keptElsewhere = 0;
  /// A store that is known to come before this load.
  const Event *cleared = nullptr;
};

} // namespace

void checkAccess(GridChecks &grid, const Order &order, const Warp &warp, const EventRef &event,
                 std::span<const Touch> touches) {
  Visit(grid, order, warp, event).run(touches);
}

void checkOperand(GridChecks &grid, const Order &order, const Warp &warp, LaneMask lanes,
                  const EventRef &event, std::span<const std::byte *const> chunks) {
  Visit(grid, order, warp, event).readWithoutRecord(lanes, chunks);
}

} // namespace heddle::sim::checks
