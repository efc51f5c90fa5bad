#include "simulator/checks/TensorHazards.h"

#include "simulator/Cluster.h"

#include <algorithm>

namespace heddle::sim::checks {

static Queue queueOf(TensorAccess::Op op) {
  return op == TensorAccess::Load ? Queue::TensorLoads : Queue::TensorStores;
}

/// How many of the grid's blocks may share a multiprocessor, however few registers they need.
static uint64_t mostResidentBlocks(const Grid &grid) {
  constexpr uint32_t maxBlocks = 32, maxWarps = 64;
  uint32_t bySharedMemory =
      (grid.program.limits.sharedBytes + sharedBase) / (grid.sharedBytes() + sharedBase);
  return std::min<uint64_t>(
      {volume(grid.clusters()), maxBlocks, maxWarps / grid.warpsPerBlock(), bySharedMemory});
}

Party TensorHazards::Use::party() const {
  constexpr std::array names = {"ld", "st", "mma", "cp", "shift", "dealloc"};
  return {concat("tcgen05.", names[op]), end->instruction, end->cluster, end->warp, lane};
}

TensorHazards::Columns TensorHazards::columnsOf(const TensorArea &area) {
  return ~Columns() >> (TensorMemory::columns - area.columns) << area.column;
}

std::vector<TensorHazards::Record> &TensorHazards::recordsOf(unsigned rank, unsigned band) {
  records.resize(size_t{cluster.size()} * TensorMemory::bands);
  return records[rank * TensorMemory::bands + band];
}

void TensorHazards::allocate(const Warp &warp, const TensorArea &area, uint32_t held) {
  uint64_t blocks = 0;
  if (held != 0)
    blocks = std::min<uint64_t>(mostResidentBlocks(cluster.grid), TensorMemory::columns / held);
  if (blocks > 1 && blocks * held + area.columns > TensorMemory::columns)
    warp.fault(0, concat("tensor-memory deadlock: ", blocks,
                         " blocks may share a multiprocessor, each hold ", held,
                         " of its 512 columns, and each wait here for ", area.columns,
                         " more; allocate all of them at once"));
  for (unsigned band : EachLane(area.bands))
    for (Record &record : recordsOf(area.rank, band))
      record.columns &= ~columnsOf(area);
}

EventRef TensorHazards::access(const Warp &warp, unsigned lane, const TensorAccess &access) {
  Use use{access.op, false, lane, {}, order.begin(warp, Access::Load)};
  use.end = use.issue;
  if (access.op <= TensorAccess::Store)
    order.enqueue(warp, queueOf(access.op), warp.allLanes(), use.end);
  else if (access.op != TensorAccess::Free)
    use.end = order.issue(warp, lane, Access::Load);
  for (const TensorArea &area : access.reads)
    visit(warp, use, area);
  use.writes = true;
  use.accumulator = access.accumulator;
  for (const TensorArea &area : access.writes)
    visit(warp, use, area);
  return use.end;
}

void TensorHazards::wait(const Warp &warp, TensorAccess::Op op) {
  order.commit(warp, queueOf(op), warp.allLanes());
  order.wait(warp, queueOf(op), warp.allLanes(), 0);
}

void TensorHazards::visit(const Warp &warp, const Use &use, const TensorArea &area) {
  Columns columns = columnsOf(area);
  // Both blocks of a pair free the same columns, and each is checked against what came before.
  bool isKept = use.op != TensorAccess::Free;
  for (unsigned band : EachLane(area.bands)) {
    std::vector<Record> &list = recordsOf(area.rank, band);
    for (Record &record : list) {
      Columns both = record.columns & columns;
      if (both.none())
        continue;
      const Use &earlier = record.use;
      if ((use.writes || earlier.writes) && &*earlier.end != &*use.end)
        compare(warp, earlier, use, {area.rank, band, both});
      // Whatever would conflict with the earlier will conflict with this one.
      if (isKept && (use.writes || (!earlier.writes && earlier.end->agent == use.end->agent)))
        record.columns ^= both;
    }
    std::erase_if(list, [](const Record &record) { return record.columns.none(); });
    if (isKept)
      list.push_back({columns, use});
  }
}

bool TensorHazards::arePipelined(const Use &earlier, const Use &later) {
  if (earlier.op == TensorAccess::Mma)
    return later.op == TensorAccess::Shift ||
           (earlier.writes && earlier.accumulator == later.accumulator);
  return later.op == TensorAccess::Mma ||
         (earlier.op == TensorAccess::Shift && later.op == TensorAccess::Copy);
}

std::string_view TensorHazards::findMissingFence(const Warp &warp, const Event &event) {
  constexpr std::string_view after =
      "tcgen05.fence::after_thread_sync must come between the synchronisation and this instruction";
  const Clock &known = fences[warp.id].after;
  // A commit is its own fence.
  if (event.engine == Engine::TensorCore)
    return order.hasExecuted(known, event) ? "" : after;
  if (event.warp == warp.id)
    return "";
  const std::vector<uint32_t> &times = fences[event.warp].before;
  auto time = std::ranges::lower_bound(times, event.time);
  Event fence = event;
  fence.time = time != times.end() ? *time : UINT32_MAX;
  if (!order.follows(warp, fence))
    return "tcgen05.fence::before_thread_sync must come between the earlier instruction, with its "
           "wait, and the synchronisation";
  return order.hasExecuted(known, fence) ? "" : after;
}

void TensorHazards::compare(const Warp &warp, const Use &earlier, const Use &later,
                            const Place &place) {
  auto describe = [&](std::string_view kind, std::string_view verb, std::string_view advice) {
    uint32_t column = 0;
    while (!place.columns[column])
      ++column;
    Party other = earlier.party();
    std::string relation = concat(verb, " a ", other.what, " at ",
                                  describeTensorPlace(cluster, place.rank, place.band, column));
    return Finding{kind, later.party(), std::move(relation), std::move(other), std::string(advice)};
  };
  auto warn = [&](std::string_view name, std::string_view kind, std::string_view advice) {
    warnings.add(name, cluster, warp.instruction(),
                 [&] { return describe(kind, "may overtake", advice); });
  };

  bool isOver = earlier.end->pending == 0 && order.follows(warp, *earlier.end);
  bool isBehind =
      earlier.isTensorCores() && later.isTensorCores() && order.follows(warp, *earlier.issue);
  if (!isOver && !isBehind) {
    std::string_view kind = earlier.writes ? "missing wait" : "overwritten while in use";
    if (earlier.isTensorCores())
      fail(cluster, describe(kind, "comes before the wait for", commitAdvice));
    if (earlier.end->pending != 0)
      fail(cluster,
           describe(kind, "comes before the wait for",
                    concat("its warp must execute tcgen05.wait::", earlier.writes ? "st" : "ld",
                           " first, and then synchronise with this one if it is another")));
    fail(cluster, describe("tensor-memory race", "races with",
                           "no barrier or mbarrier comes between its wait and this instruction"));
  }
  if (later.op == TensorAccess::Free)
    return;

  bool isPipelined = isBehind && arePipelined(earlier, later);
  if (!isOver && !isPipelined)
    return warn(tensorOrderWarning, "tcgen05 instructions that are not pipelined",
                "the ISA keeps an MMA in order only after a copy, a shift, or an MMA with the same "
                "accumulator and shape; wait for a commit between them");
  if (isPipelined && findMissingFence(warp, *earlier.issue).empty())
    return;
  if (std::string_view advice = findMissingFence(warp, isOver ? *earlier.end : *earlier.issue);
      !advice.empty())
    warn(tensorFenceWarning, "missing tcgen05.fence", advice);
}

} // namespace heddle::sim::checks
