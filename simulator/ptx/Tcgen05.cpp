// `tcgen05`: its operands, the allocation of tensor memory, commits and fences.
#include "simulator/ptx/Tcgen05.h"

#include "simulator/Cluster.h"
#include "simulator/checks/Checker.h"
#include "simulator/ptx/Instructions.h"
#include "simulator/ptx/Mbarrier.h"

namespace heddle::sim::ptx {
namespace {

uint32_t valueOfWarp(const Warp &warp, Register reg, std::string_view what) {
  if (LaneMask same = warp.agreeing(warp.allLanes(), reg, /*wide=*/false); same != warp.allLanes())
    warp.fault(firstLane(~same), concat("the lanes hold different ", what));
  return warp.values(reg)[0];
}

Block &peerOf(const Warp &warp, unsigned lane) {
  if (warp.cluster.size() % 2 != 0)
    warp.fault(lane, ".cta_group::2 needs a cluster with an even number of blocks");
  return warp.cluster.block(warp.block.rank ^ 1);
}

/// Nothing if the warp has gone to sleep. With a pair, the first to come may wait for the second on
/// a GPU, and always does here.
std::optional<uint32_t> ask(Warp &warp, bool pairs, const TensorMemory::Request &request) {
  TensorMemory &own = warp.block.tensorMemory;
  std::optional<uint32_t> column =
      pairs ? own.serveWith(peerOf(warp, 0).tensorMemory, warp, request) : own.serve(warp, request);
  if (!column)
    warp.sleep(warp.allLanes(), pairs ? "the other block of its pair, or for room in tensor memory"
                                      : "room in tensor memory");
  return column;
}

void decodeAllocate(Decoder &decoder, bool pairs) {
  Space space = decoder.take("shared::cta") ? Space::Shared : Space::Generic;
  decoder.takeType("b32");
  Address to = decoder.address(space);
  decoder.emitWarpWide([=, columns = decoder.source(b32)](Warp &warp) {
    uint32_t count = valueOfWarp(warp, columns, "numbers of columns");
    if (space == Space::Generic && spaceOf(to.of(warp, 0)) != Space::Shared)
      warp.fault(0, "the address of an allocation must go to shared memory");
    std::byte *place = locateOne(warp, 0, to.of(warp, 0), {Access::Store, space, sizeof(uint32_t)});
    std::optional<uint32_t> column = ask(warp, pairs, {count});
    if (!column)
      return;
    if (checks::Checker *checker = warp.checker())
      checker->storeAllocation(warp, place);
    writeAs(place, *column);
  });
}

void decodeFree(Decoder &decoder, bool pairs) {
  decoder.takeType("b32");
  Register address = decoder.source(b32);
  decoder.emitWarpWide([=, columns = decoder.source(b32)](Warp &warp) {
    uint32_t count = valueOfWarp(warp, columns, "numbers of columns");
    std::optional<uint32_t> column =
        ask(warp, pairs, {count, valueOfWarp(warp, address, "addresses in tensor memory")});
    if (!column || !warp.checker())
      return;
    checks::TensorAccess access{checks::TensorAccess::Free};
    for (unsigned flip = 0; flip <= (pairs ? 1 : 0); ++flip)
      access.writes.push_back({warp.block.rank ^ flip, TensorArea::allBands, *column, count});
    warp.checker()->tensorHazards.access(warp, 0, access);
  });
}

void decodeManagement(Decoder &decoder, std::string_view kind) {
  bool pairs = takePairing(decoder);
  decoder.expectAll({"sync", "aligned"});
  if (kind == "alloc")
    return decodeAllocate(decoder, pairs);
  if (kind == "dealloc")
    return decodeFree(decoder, pairs);
  decoder.emitWarpWide([](Warp &warp) { warp.block.tensorMemory.relinquish(); });
}

void startCommit(Warp &warp, unsigned lane, const std::vector<std::byte *> &mbarriers) {
  std::optional<checks::Order::Commit> noted;
  if (checks::Checker *checker = warp.checker())
    noted = checker->commitTensorWork(warp, lane, mbarriers);
  auto arrive = [mbarriers, noted = std::move(noted)](Warp &waiter) {
    for (std::byte *mbarrier : mbarriers) {
      if (noted)
        waiter.checker()->order.arrive(*noted, mbarrier);
      Mbarrier(waiter, firstLane(waiter.liveLanes()), mbarrier).count(1, /*drops=*/false);
    }
  };
  warp.cluster.tensorWork.push_back({std::move(arrive), mbarriers});
  warp.cluster.wakeSleepers();
}

void decodeCommit(Decoder &decoder) {
  bool pairs = takePairing(decoder);
  decoder.expect("mbarrier::arrive::one");
  decoder.takeType("b64");
  Space space = decoder.take("shared::cluster") ? Space::Cluster : Space::Generic;
  Address address = decoder.address(space);
  Register mask = decoder.take("multicast::cluster") ? decoder.source(bitsType(16)) : Register();
  decoder.emitEachLane([=](Warp &warp, unsigned lane) {
    ranksOfGroup(warp, lane, pairs);
    uint64_t at = address.of(warp, lane);
    // Triton 3.6 gives a shared address where a generic one is due, and a GPU takes it.
    Space within = at <= UINT32_MAX ? Space::Cluster : space;
    std::vector<std::byte *> mbarriers;
    if (!mask)
      mbarriers.push_back(Mbarrier(warp, lane, at, within).place());
    for (unsigned rank : EachLane(mask ? ranksOfMulticast(warp, lane, mask) : 0))
      mbarriers.push_back(Mbarrier(warp, lane, addressInBlock(at, rank), Space::Cluster).place());
    startCommit(warp, lane, mbarriers);
  });
}

/// The simulator keeps every thread's work in order, so this matters only to the checker.
void emitFence(Decoder &decoder, bool isBefore) {
  decoder.emit([isBefore](Warp &warp, LaneMask) {
    if (checks::Checker *checker = warp.checker())
      isBefore ? checker->tensorHazards.fenceBefore(warp) : checker->tensorHazards.fenceAfter(warp);
  });
}

Cell cellAt(uint32_t address) { return {address >> 16, address & UINT16_MAX}; }

} // namespace

void decodeTcgen05(Decoder &decoder) {
  decoder.requireChip(tcgen05Chips);
  std::string_view kind =
      decoder.expect("mma ld st wait::ld wait::st cp shift commit fence::before_thread_sync "
                     "fence::after_thread_sync alloc dealloc relinquish_alloc_permit");
  if (kind == "mma")
    decodeTensorMma(decoder);
  else if (kind == "ld" || kind == "st")
    decodeTensorLoadOrStore(decoder, kind == "st");
  else if (kind.starts_with("wait"))
    decodeTensorWait(decoder, kind == "wait::st");
  else if (kind == "cp")
    decodeTensorCopy(decoder);
  else if (kind == "shift")
    decodeTensorShift(decoder);
  else if (kind == "commit")
    decodeCommit(decoder);
  else if (kind.starts_with("fence"))
    emitFence(decoder, kind == "fence::before_thread_sync");
  else
    decodeManagement(decoder, kind);
}

TensorAddress::TensorAddress(Decoder &decoder) {
  const Operand &operand = decoder.next();
  if (operand.kind != Operand::Memory || operand.items.size() != 1)
    decoder.refuse("expected an address of tensor memory in brackets");
  Operand item = operand.items[0];
  if (item.kind == Operand::Name)
    offset = std::exchange(item.value, 0);
  base = decoder.source(item, b32);
}

Cell TensorAddress::of(const Warp &warp, unsigned lane) const {
  return cellAt(warp.values(base)[lane] + offset);
}

uint32_t TensorAddress::columnOf(const Warp &warp, unsigned lane) const {
  Cell cell = of(warp, lane);
  if (cell.lane != 0)
    warp.fault(lane, concat("this address of tensor memory must be in lane 0, and is in lane ",
                            cell.lane));
  return cell.column;
}

Cell TensorAddress::ofWarp(const Warp &warp) const {
  return cellAt(valueOfWarp(warp, base, "addresses in tensor memory") + offset);
}

bool takePairing(Decoder &decoder) {
  constexpr std::string_view choices = "cta_group::1 cta_group::2";
  std::string_view group = decoder.expect(choices);
  for (const Statement &other : decoder.builder.syntax.statements) {
    std::string_view first = other.opcode == "tcgen05" ? findAmong(other.modifiers, choices) : "";
    if (first.empty())
      continue;
    if (first != group)
      decoder.refuse(concat("an earlier tcgen05 instruction has .", first,
                            ", and all of a kernel's must agree"));
    break;
  }
  return group == "cta_group::2";
}

LaneMask ranksOfGroup(const Warp &warp, unsigned lane, bool pairs) {
  unsigned own = warp.block.rank;
  if (!pairs)
    return laneBit(own);
  if (peerOf(warp, lane).hasExited() && warp.grid.isStrict)
    warp.fault(lane, "the other block of the pair has exited");
  return laneBit(own) | laneBit(own ^ 1);
}

TensorArea requireAllocated(const Warp &warp, unsigned lane, const TensorArea &area) {
  if (!warp.cluster.block(area.rank).tensorMemory.holds(area.column, area.columns))
    warp.fault(lane, concat("out-of-bounds access to tensor memory: columns ", area.column, " to ",
                            area.column + area.columns - 1, " are not all allocated"));
  return area;
}

} // namespace heddle::sim::ptx
