// What an access costs the memory system.
#include "simulator/Block.h"

#include <algorithm>

namespace heddle::sim {

constexpr unsigned bankCount = 32;
constexpr unsigned maxBanks = 64;
constexpr unsigned bankBytes = 4;

/// The distinct aligned units of that size that the lanes point into.
static unsigned countUnits(const PerLane<std::byte *> &pointers, LaneMask lanes, unsigned bytes) {
  unsigned shift = std::countr_zero(bytes);
  PerLane<uintptr_t> units;
  auto end = units.begin();
  uintptr_t highest = 0;
  for (unsigned lane : EachLane(lanes)) {
    uintptr_t unit = reinterpret_cast<uintptr_t>(pointers[lane]) >> shift;
    // Addresses mostly rise with the lane, which saves the search.
    if (unit > highest || (unit < highest && std::find(units.begin(), end, unit) == end))
      *end++ = unit;
    highest = std::max(highest, unit);
  }
  return end - units.begin();
}

/// The extra wavefronts for lanes that are served together. Each access covers an aligned run of
/// banks, a unit; lanes conflict when they want different units from the same run.
static unsigned countConflicts(const PerLane<std::byte *> &pointers, LaneMask lanes,
                               unsigned unitBytes, unsigned banks) {
  unsigned shift = std::countr_zero(unitBytes);
  unsigned runMask = (banks * bankBytes >> shift) - 1;
  std::array<uint8_t, maxBanks> depths = {};
  std::array<std::array<uintptr_t, maxLanes>, maxBanks> units;
  uint8_t deepest = 1;
  for (unsigned lane : EachLane(lanes)) {
    uintptr_t unit = reinterpret_cast<uintptr_t>(pointers[lane]) >> shift;
    uint8_t &depth = depths[unit & runMask];
    uintptr_t *wanted = units[unit & runMask].data();
    if (depth != 0 && std::find(wanted, wanted + depth, unit) != wanted + depth)
      continue;
    wanted[depth++] = unit;
    deepest = std::max(deepest, depth);
  }
  return deepest - 1;
}

/// A pass carries 128 bytes, so wide accesses go by half and quarter warps.
static unsigned lanesPerPass(unsigned unitBytes) { return bankCount * bankBytes / unitBytes; }

unsigned countPasses(const PerLane<std::byte *> &pointers, LaneMask lanes, uint32_t bytes) {
  unsigned unitBytes = std::bit_ceil(std::max(bytes, bankBytes));
  unsigned passes = 0, conflicts = 0;
  for (unsigned base = 0; base < laneChunk; base += lanesPerPass(unitBytes)) {
    LaneMask phase = lanes & lowLanes(lanesPerPass(unitBytes)) << base;
    passes += phase != 0 ? 1 : 0;
    conflicts += countConflicts(pointers, phase, unitBytes, bankCount);
  }
  // Two phases share a pass if their lanes ask for so few addresses that they fit in it.
  if (passes > 1 && conflicts == 0 &&
      2 * countUnits(pointers, lanes, unitBytes) <= passes * lanesPerPass(unitBytes))
    passes /= 2;
  return passes + conflicts;
}

void countTraffic(const Warp &warp, const Located &located, const Access &access) {
  uint32_t bytes = access.bytes;
  Counters &counters = warp.counters();
  if (located.global != 0)
    counters.globalSectors += countUnits(located.pointers, located.global, sectorBytes);
  if (warp.grid.options.profile)
    counters.usedSectors += sectorsFor(countUnits(located.pointers, located.global, bytes) * bytes);
  if (located.shared == 0)
    return;
  unsigned unitBytes = std::bit_ceil(std::max(bytes, bankBytes));
  unsigned conflicts = 0;
  auto serve = [&](LaneMask phase, unsigned banks) {
    conflicts += countConflicts(located.pointers, located.shared & phase, unitBytes, banks);
  };
  if (const Banking *banking = access.banking) {
    for (LaneMask phase : banking->phases)
      serve(phase, banking->banks);
  } else {
    unsigned phaseLanes = lanesPerPass(unitBytes);
    for (unsigned base = 0; base < warp.laneCount; base += phaseLanes)
      serve(lowLanes(phaseLanes) << base, bankCount);
  }
  counters.sharedBankConflicts += conflicts;
  if (warp.instruction().inMatrixLoop)
    counters.loopBankConflicts += conflicts;
}

} // namespace heddle::sim
