#include "simulator/checks/Uninitialised.h"

#include "simulator/Cluster.h"

#include <algorithm>
#include <cmath>

namespace heddle::sim::checks {

/// Poison stays a NaN through floating-point arithmetic and conversions.
static bool looksLikePoison(const std::byte *value, size_t bytes) {
  if (bytes == 1)
    return (readAs<uint8_t>(value) & 0x7f) == 0x7f;
  if (bytes == 2)
    return (readAs<uint16_t>(value) & 0x7fff) == 0x7fff;
  for (size_t offset = 0; offset < bytes; offset += sizeof(float))
    if (std::isnan(readAs<float>(value + offset)) || looksLikePoison(value + offset, 2))
      return true;
  return false;
}

static bool isSound(std::span<const uint16_t> marks) {
  // Nearly every access is whole words, whose four marks are tested at once.
  uint64_t any = 0;
  for (; marks.size() >= 4; marks = marks.subspan(4))
    any |= readAs<uint64_t>(marks.data());
  for (uint16_t mark : marks)
    any |= mark;
  return any == 0;
}

Uninitialised::Uninitialised(const Cluster &cluster)
    : cluster(cluster), marks(cluster.sharedMemory().size(), neverWritten) {}

std::span<Uninitialised::Mark> Uninitialised::marksAt(const std::byte *pointer, size_t bytes) {
  return std::span(marks).subspan(pointer - cluster.sharedMemory().data(), bytes);
}

std::span<Uninitialised::Mark> Uninitialised::marksAt(const TensorArea &area, unsigned band) {
  size_t row = size_t{area.rank} * TensorMemory::bands + band;
  return std::span(marks).subspan(
      cluster.sharedMemory().size() + row * TensorMemory::columns + area.column, area.columns);
}

uint16_t Uninitialised::originOf(const Warp &warp, unsigned lane, const Mark &mark) {
  if (mark != neverWritten)
    return mark / 2;
  auto known = std::ranges::find(origins, &warp.instruction(),
                                 [](const Origin &origin) { return origin.load.instruction; });
  if (known != origins.end())
    return known - origins.begin() + 1;
  size_t place = &mark - marks.data();
  if (origins.size() + 1 < neverWritten / 2)
    origins.push_back(
        {partyOf(warp, lane,
                 place < cluster.sharedMemory().size() ? "shared load" : "read of tensor memory"),
         place});
  return origins.size();
}

void Uninitialised::propagate(const Warp &warp, LaneMask lanes) const {
  const Operands &operands = warp.instruction().operands;
  RegisterNotes &notes = warp.frame()->notes;
  RegisterNote result;
  auto add = [&](Register reg) {
    const RegisterNote &note = notes[reg];
    result.suspect |= note.suspect;
    result.certain |= note.certain;
    result.origin = (note.suspect & lanes) != 0 ? note.origin : result.origin;
  };
  std::ranges::for_each(operands.reads, add);
  if (operands.flow == Flow::Asynchronous)
    std::ranges::for_each(operands.writes, add);
  if (operands.flow != Flow::Computes && operands.flow != Flow::Moves)
    result.certain = 0;
  if (operands.flow >= Flow::MixesLanes && result.suspect != 0)
    result.suspect = lanes;
  for (Register reg : operands.writes) {
    RegisterNote &note = notes[reg];
    note.suspect = (note.suspect & ~lanes) | (result.suspect & lanes);
    note.certain = (note.certain & ~lanes) | (result.certain & lanes);
    note.origin = result.origin != 0 ? result.origin : note.origin;
  }
}

void Uninitialised::load(const Warp &warp, std::span<const Touch> touches, bool spreads) {
  for (const Touch &touch : touches)
    if (touch.shared && !isSound(marksAt(touch.pointer, touch.bytes)))
      taint(warp, touch, spreads);
}

void Uninitialised::taint(const Warp &warp, const Touch &touch, bool spreads) {
  std::span<const Mark> found = marksAt(touch.pointer, touch.bytes);
  const std::vector<Register> &registers = warp.instruction().operands.writes;
  for (size_t i = 0; i < registers.size(); ++i) {
    size_t bytes = found.size() / registers.size();
    std::span<const Mark> part = spreads ? found : found.subspan(i * bytes, bytes);
    const Mark &worst = *std::ranges::max_element(part);
    if (worst == 0)
      continue;
    RegisterNote &note = warp.frame()->notes[registers[i]];
    note.origin = originOf(warp, firstLane(touch.lanes), worst);
    note.suspect |= spreads ? warp.allLanes() : touch.lanes;
    if (!spreads && std::ranges::all_of(part, [](Mark mark) { return mark % 2 != 0; }))
      note.certain |= touch.lanes;
  }
}

void Uninitialised::loadOperand(const Warp &warp, std::span<const std::byte *const> chunks) {
  for (const std::byte *chunk : chunks) {
    if (!isSound(marksAt(chunk, sharedGranuleBytes))) {
      taint(warp, {warp.allLanes(), chunk, sharedGranuleBytes, /*shared=*/true}, /*spreads=*/true);
      return;
    }
  }
}

void Uninitialised::store(const Warp &warp, const Touch &touch, bool spreads) {
  if (touch.shared)
    fill(touch.pointer, touch.bytes);
  if (origins.empty())
    return;
  const std::vector<Register> &registers = warp.instruction().operands.reads;
  unsigned lane = firstLane(touch.lanes);
  for (size_t i = 0; i < registers.size(); ++i) {
    const RegisterNote &note = warp.frame()->notes[registers[i]];
    if ((note.suspect & (spreads ? warp.allLanes() : touch.lanes)) == 0)
      continue;
    bool certain = !spreads && hasLane(note.certain, lane);
    size_t bytes = spreads ? touch.bytes : touch.bytes / registers.size();
    size_t offset = spreads ? 0 : i * bytes;
    if (touch.shared)
      std::ranges::fill(marksAt(touch.pointer + offset, bytes), 2 * note.origin + certain);
    else if (certain ||
             (touch.values &&
              looksLikePoison(touch.values + size_t{lane} * touch.bytes + offset, bytes)))
      report(warp, lane, touch.pointer + offset, note.origin);
  }
}

void Uninitialised::fill(const std::byte *pointer, size_t bytes) {
  std::ranges::fill(marksAt(pointer, bytes), 0);
}

void Uninitialised::copyOut(const Warp &warp, const Touch &touch, const std::byte *to) {
  std::span<const Mark> found = marksAt(touch.pointer, touch.bytes);
  unsigned lane = firstLane(touch.lanes);
  for (size_t i = 0; i < found.size(); ++i)
    if (found[i] % 2 != 0 || (found[i] != 0 && looksLikePoison(touch.pointer + i / 4 * 4, 4)))
      report(warp, lane, to + i, originOf(warp, lane, found[i]));
}

void Uninitialised::allocate(const TensorArea &area) {
  marks.resize(cluster.sharedMemory().size() +
               size_t{cluster.size()} * TensorMemory::bands * TensorMemory::columns);
  for (unsigned band : EachLane(area.bands))
    std::ranges::fill(marksAt(area, band), neverWritten);
}

Uninitialised::Mark Uninitialised::markOfResult(const Warp &warp, unsigned lane,
                                                const TensorAccess &access) {
  const Mark *worst = nullptr;
  bool isCertain = access.op == TensorAccess::Load;
  auto consider = [&](std::span<const Mark> found) {
    if (!worst && !isSound(found))
      worst = &*std::ranges::max_element(found);
    isCertain = isCertain && std::ranges::all_of(found, [](Mark mark) { return mark % 2 != 0; });
  };
  for (const TensorArea &area : access.reads)
    for (unsigned band : EachLane(area.bands))
      consider(marksAt(area, band));
  // The second half of a chunk may be the padding of 4-bit elements.
  for (const std::vector<const std::byte *> &chunks : access.operands)
    for (const std::byte *chunk : chunks)
      consider(marksAt(chunk, sharedGranuleBytes / 2));
  if (worst)
    return 2 * originOf(warp, lane, *worst) + isCertain;
  if (access.op == TensorAccess::Store && !origins.empty())
    for (Register reg : warp.instruction().operands.reads)
      if (const RegisterNote &note = warp.frame()->notes[reg]; note.suspect != 0)
        return 2 * note.origin;
  return 0;
}

void Uninitialised::accessTensor(const Warp &warp, unsigned lane, const TensorAccess &access) {
  Mark result = markOfResult(warp, lane, access);
  for (Register reg : warp.instruction().operands.writes) {
    if (result == 0)
      break;
    RegisterNote &note = warp.frame()->notes[reg];
    note.origin = result / 2;
    note.suspect = warp.allLanes();
    note.certain = result % 2 != 0 ? warp.allLanes() : 0;
  }
  for (const TensorArea &area : access.writes) {
    for (unsigned band : EachLane(area.bands)) {
      std::span<Mark> written = marksAt(area, band);
      if (!access.updates || isSound(written)) {
        std::ranges::fill(written, result);
        continue;
      }
      for (Mark &mark : written)
        mark = mark == 0 ? result
                         : 2 * originOf(warp, lane, mark) +
                               (access.op == TensorAccess::Mma ? mark % 2 : 0);
    }
  }
}

void Uninitialised::report(const Warp &warp, unsigned lane, const std::byte *to,
                           uint16_t origin) const {
  const auto &[load, place] = origins[origin - 1];
  const Buffer &shared = cluster.sharedMemory();
  bool isShared = place < shared.size();
  size_t cell = place - shared.size(), row = cell / TensorMemory::columns;
  std::string source =
      isShared ? describePlace(cluster, shared.data() + place, /*shared=*/true)
               : describeTensorPlace(cluster, row / TensorMemory::bands, row % TensorMemory::bands,
                                     cell % TensorMemory::columns);
  fail(cluster, {isShared ? "uninitialised shared memory" : "uninitialised tensor memory",
                 partyOf(warp, lane, "global store"),
                 concat("writes a value from it to ", describePlace(cluster, to, /*shared=*/false)),
                 load, "nothing had written " + source});
}

} // namespace heddle::sim::checks
