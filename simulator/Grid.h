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

inline std::string describeBlock(const Extent &place) {
  return concat("block [", place[0], ", ", place[1], ", ", place[2], "]");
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
  /// A block starts with poison in its registers and its shared memory, and nothing may touch that
  /// memory once it has exited. An estimate needs neither.
  bool isStrict = true;

  const Function &entry() const { return program.functions[kernel.function]; }
  uint32_t threadsPerBlock() const { return volume(blockExtent); }
  uint32_t warpsPerBlock() const {
    return alignUp(threadsPerBlock(), program.laneCount) / program.laneCount;
  }
  uint32_t sharedBytes() const { return kernel.staticSharedBytes + dynamicSharedBytes; }
  uint32_t blocksPerCluster() const { return volume(kernel.cluster); }
  uint32_t warpsPerCluster() const { return blocksPerCluster() * warpsPerBlock(); }
  /// In clusters.
  Extent clusters() const;
  Extent placeOfBlock(uint64_t cluster, unsigned rank) const;
};

/// The counters of a launch: a set for each of `Program::lines` if it is profiled, and else one.
class Tallies {
public:
  explicit Tallies(const Grid &grid)
      : byLine(grid.options.profile ? grid.program.lines.size() : 1),
        mask(grid.options.profile ? UINT32_MAX : 0) {}
  Counters &of(const Instruction &instruction) { return byLine[instruction.line & mask]; }

  std::vector<Counters> byLine;

private:
  uint32_t mask;
};

/// Checks a launch as a driver would. Throws an Error if it is refused.
Grid prepareGrid(const Program &program, std::string_view kernel, const runtime::Launch &launch,
                 Options options);

/// Runs every block, and adds their work to `totals`. Throws the Error of a block that faults.
void runGrid(const Grid &grid, Tallies &totals, std::vector<Warning> &warnings);

} // namespace heddle::sim
