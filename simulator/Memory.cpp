#include "simulator/Memory.h"

#include "simulator/Cluster.h"

namespace heddle::sim {
namespace {

/// A range of valid addresses in one space, and where they are on the host.
struct Mapping {
  AddressRange range;
  uint64_t toHost = 0;
};

Mapping mappingAt(uint64_t begin, const std::byte *data, uint64_t bytes) {
  return {{begin, begin + bytes}, reinterpret_cast<uintptr_t>(data) - begin};
}

Mapping findMapping(const Warp &warp, unsigned lane, Space space, uint64_t address) {
  const Grid &grid = warp.grid;
  switch (space) {
  case Space::Cluster:
    if (uint64_t rank = address >> rankShift; rank < warp.cluster.size()) {
      if (grid.isStrict && warp.cluster.block(rank).hasExited())
        warp.fault(lane, concat("access to the shared memory of ",
                                describeBlock(warp.cluster.block(rank).coordinates()),
                                ", which has exited"));
      return mappingAt(addressInBlock(sharedBase, rank), warp.cluster.sharedMemoryOf(rank),
                       grid.sharedBytes());
    }
    [[fallthrough]];
  case Space::Shared:
    return mappingAt(addressInBlock(sharedBase, warp.block.rank),
                     warp.cluster.sharedMemoryOf(warp.block.rank), grid.sharedBytes());
  case Space::Local:
    return mappingAt(0, warp.localMemory(lane), warp.frame()->localEnd);
  case Space::Constant:
    return mappingAt(0, grid.program.constantMemory.data(), grid.program.constantMemory.size());
  case Space::Parameter:
    return mappingAt(0, grid.parameters.data(), grid.parameters.size());
  default:
    return {grid.regions.find(address), 0};
  }
}

[[noreturn]] void reportAccess(const Warp &warp, unsigned lane, std::string_view problem,
                               Space space, uint64_t address, const Access &access) {
  constexpr std::array spaces = {"generic",  "global",    "shared", "local",
                                 "constant", "parameter", "shared"};
  constexpr std::array kinds = {"load", "store", "atomic"};
  const char *name = spaces[static_cast<size_t>(space)];
  AddressRange range = findMapping(warp, lane, space, address).range;
  std::string place = space == Space::Global
                          ? warp.grid.regions.describe(address)
                          : describeOffset(static_cast<int64_t>(address - range.begin),
                                           concat(name, " memory"), range.end - range.begin);
  warp.fault(lane, concat(problem, " ", name, " ", kinds[access.kind], " of ", access.bytes,
                          " bytes at ", place));
}

bool isShared(Space space) { return space == Space::Shared || space == Space::Cluster; }

/// The space that an access reaches at that address.
Space resolve(Space space, uint64_t address) {
  if (space != Space::Generic)
    return space;
  return spaceOf(address) == Space::Shared ? Space::Cluster : spaceOf(address);
}

bool permits(Space space, Access::Kind kind) {
  return kind == Access::Load || space == Space::Global || isShared(space) ||
         (kind == Access::Store && space == Space::Local);
}

} // namespace

uint64_t Address::of(const Warp &warp, unsigned lane) const {
  uint64_t sum = warp.read(base, wide, lane) + offset;
  return wide ? sum : static_cast<uint32_t>(sum);
}

std::byte *locateOne(const Warp &warp, unsigned lane, uint64_t address, const Access &access) {
  Space space = resolve(access.space, address);
  if (access.space == Space::Generic) {
    address -= windowOf(space);
  } else if (isShared(space)) {
    // The hardware's shared addresses have 32 bits, whatever register holds them.
    address = static_cast<uint32_t>(address);
  }
  Mapping mapping = findMapping(warp, lane, space, address);
  if (!mapping.range.holds(address, access.bytes))
    reportAccess(warp, lane, "out-of-bounds", space, address, access);
  if ((address & (access.alignment - 1)) != 0)
    reportAccess(warp, lane, "misaligned", space, address, access);
  if (!permits(space, access.kind))
    reportAccess(warp, lane, "forbidden", space, address, access);
  return hostPointer(address + mapping.toHost);
}

/// The usual case, without a branch per lane: every lane is aligned and inside `mapping`.
HEDDLE_VECTOR_CLONES static LaneMask locateTogether(const Warp &warp, const Address &address,
                                                    const Access &access, const Mapping &mapping,
                                                    PerLane<std::byte *> &pointers) {
  const uint64_t begin = mapping.range.begin;
  const uint64_t lastStart = mapping.range.end - access.bytes - begin;
  const uint64_t misalignment = access.alignment - 1;
  const uint64_t toHost = mapping.toHost;
  const unsigned count = warp.laneCount;
  PerLane<uint64_t> addresses;
  if (address.wide)
    for (unsigned lane = 0; lane < count; ++lane)
      addresses[lane] = warp.values<uint64_t>(address.base)[lane] + address.offset;
  else
    for (unsigned lane = 0; lane < count; ++lane)
      addresses[lane] = static_cast<uint32_t>(warp.values(address.base)[lane] + address.offset);
  LaneMask valid = 0;
  for (uint64_t lane = 0; lane < count; ++lane) {
    bool ok = addresses[lane] - begin <= lastStart && (addresses[lane] & misalignment) == 0;
    valid |= static_cast<LaneMask>(ok) << lane;
    pointers[lane] = hostPointer(addresses[lane] + toHost);
  }
  return valid;
}

Located locate(Warp &warp, LaneMask lanes, const Address &address, const Access &access) {
  Located located;
  auto note = [&](Space space, LaneMask members) {
    located.global |= space == Space::Global ? members : 0;
    located.shared |= isShared(space) ? members : 0;
  };

  uint64_t first = address.of(warp, firstLane(lanes));
  Space space = resolve(access.space, first);
  uint64_t window = access.space == Space::Generic ? windowOf(space) : 0;
  Mapping mapping = findMapping(warp, firstLane(lanes), space, first - window);
  LaneMask done = 0;
  if (space != Space::Local && permits(space, access.kind) &&
      mapping.range.holds(first - window, access.bytes)) {
    mapping = {{mapping.range.begin + window, mapping.range.end + window}, mapping.toHost - window};
    done = lanes & locateTogether(warp, address, access, mapping, located.pointers);
    note(space, done);
  }
  for (unsigned lane : EachLane(lanes & ~done)) {
    uint64_t at = address.of(warp, lane);
    located.pointers[lane] = locateOne(warp, lane, at, access);
    note(resolve(access.space, at), laneBit(lane));
  }
  countTraffic(warp, located, access);
  return located;
}

} // namespace heddle::sim
