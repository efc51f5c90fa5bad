// What an access costs the memory system.
#pragma once

#include "simulator/Memory.h"

namespace heddle::sim {

constexpr unsigned sectorBytes = 32;

constexpr uint64_t sectorsFor(uint64_t bytes) { return alignUp(bytes, sectorBytes) / sectorBytes; }

/// The passes that shared memory makes for those lanes, if it serves them in their order.
unsigned countPasses(const PerLane<std::byte *> &pointers, LaneMask lanes, uint32_t bytes);

/// Counts the global sectors and the shared bank conflicts of one instruction, which accesses
/// `bytes` in each lane, within one sector.
void countTraffic(const Warp &warp, const Located &located, uint32_t bytes,
                  const Banking *banking = nullptr);

} // namespace heddle::sim
