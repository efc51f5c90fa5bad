// The one gate between a kernel's addresses and the host's memory. It checks and counts each
// access.
#pragma once

#include "simulator/Program.h"

namespace heddle::sim {

/// `Cluster` is the shared memory of any block of the cluster, so `Shared` is a part of it.
enum class Space : uint8_t { Generic, Global, Shared, Local, Constant, Parameter, Cluster };

/// Shared addresses start here, as on recent GPUs, so a null pointer is out of bounds.
constexpr uint32_t sharedBase = 1024;

/// The top byte of a shared address is the rank of the block that holds it, as on a GPU. Kernels
/// rely on that: they clear a bit to reach the first block of a pair.
constexpr unsigned rankShift = 24;

constexpr unsigned rankOf(uint32_t address) { return address >> rankShift; }

constexpr uint32_t addressInBlock(uint32_t address, unsigned rank) {
  return address % (1U << rankShift) + (rank << rankShift);
}

/// The generic address of a space's address 0. A global address is the host's own; the other spaces
/// have windows where no host has memory.
constexpr uint64_t windowOf(Space space) {
  if (space == Space::Cluster)
    space = Space::Shared;
  return space <= Space::Global ? 0 : (uint64_t{0x70} + static_cast<uint64_t>(space)) << 56;
}

constexpr Space spaceOf(uint64_t genericAddress) {
  for (Space space : {Space::Shared, Space::Local, Space::Constant, Space::Parameter})
    if (genericAddress >> 32 == windowOf(space) >> 32)
      return space;
  return Space::Global;
}

/// The address of function N is this plus N.
constexpr uint64_t functionWindow = uint64_t{0x7f} << 56;

/// A register plus a constant.
struct Address {
  Register base;
  bool wide = false;
  uint64_t offset = 0;

  uint64_t of(const Warp &warp, unsigned lane) const;
};

/// How shared memory serves a warp: in phases, each for a set of lanes, from banks of 4 bytes.
struct Banking {
  unsigned banks = 0;
  std::vector<LaneMask> phases;
};

struct Access {
  enum Kind : uint8_t { Load, Store, Atomic };
  Kind kind = Load;
  Space space = Space::Generic;
  uint32_t bytes = 0;
  /// A power of two.
  uint32_t alignment = bytes;
  /// Null for 32 banks that serve the lanes in their order.
  const Banking *banking = nullptr;
};

/// Where each lane's access lands.
struct Located {
  PerLane<std::byte *> pointers;
  LaneMask global = 0;
  LaneMask shared = 0;
};

/// Checks and counts the access of one instruction. Faults if it is misaligned or out of bounds.
Located locate(Warp &warp, LaneMask lanes, const Address &address, const Access &access);

/// Checks an access by one lane, and leaves the counting to the caller.
std::byte *locateOne(const Warp &warp, unsigned lane, uint64_t address, const Access &access);

// What an access costs: see Traffic.cpp.

constexpr unsigned sectorBytes = 32;

constexpr uint64_t sectorsFor(uint64_t bytes) { return alignUp(bytes, sectorBytes) / sectorBytes; }

/// The wavefronts that shared memory needs for those lanes, if it serves them in their order.
unsigned countPasses(const PerLane<std::byte *> &pointers, LaneMask lanes, uint32_t bytes);

/// Counts one instruction's global sectors and bank conflicts. A lane stays within one sector.
void countTraffic(const Warp &warp, const Located &located, const Access &access);

} // namespace heddle::sim
