// One launch: what its blocks have in common, and how they share the host's cores.
#pragma once

#include "simulator/Program.h"
#include "simulator/Regions.h"
#include "simulator/Simulator.h"

namespace heddle::sim {

inline uint64_t volume(const Extent &extent) { return uint64_t{extent[0]} * extent[1] * extent[2]; }

inline Extent coordinatesOf(uint64_t index, const Extent &extent) {
  return {static_cast<uint32_t>(index % extent[0]),
          static_cast<uint32_t>(index / extent[0] % extent[1]),
          static_cast<uint32_t>(index / extent[0] / extent[1])};
}

struct Grid {
  const Program &program;
  const Kernel &kernel;
  Extent extent;
  Extent blockExtent;
  uint32_t dynamicSharedBytes;
  std::vector<std::byte> parameters;
  RegionMap regions;
  Options options;

  uint32_t threadsPerBlock() const { return volume(blockExtent); }
  uint32_t warpsPerBlock() const {
    return alignUp(threadsPerBlock(), program.laneCount) / program.laneCount;
  }
  uint32_t sharedBytes() const { return kernel.staticSharedBytes + dynamicSharedBytes; }
};

/// Checks a launch as a driver would. Throws an Error if it is refused.
Grid prepareGrid(const Program &program, std::string_view kernel, const runtime::Launch &launch,
                 Options options);

/// Runs every block, and adds their work to `totals`. Throws the Error of a block that faults.
void runGrid(const Grid &grid, Counters &totals, std::vector<Warning> &warnings);

/// Adds the counters that sum over launches and blocks.
void addCounters(Counters &totals, const Counters &part);

} // namespace heddle::sim
