// What clusters share in L2. A trace shows what one cluster reads, and where the walks of its
// neighbours start shows how much of that they read too.
#pragma once

#include "simulator/timing/Trace.h"

#include <span>

namespace heddle::sim::timing {

/// For each of some consecutive clusters, its walks.
using Starts = std::vector<std::vector<Walk>>;

/// Parts of what one walk touches for the first time.
struct Sharing {
  /// What this cluster is the one to bring from DRAM.
  double fetched = 1;
  /// What it waits for DRAM for, whoever brings it: in the first wave, and in the others.
  double lateAtFirst = 1, lateAfterwards = 1;
  /// How many slices of L2 serve the array side by side, if there were no end to them.
  double slices = 1;
  /// The part of its pages of DRAM that no neighbour opens at the same time.
  double ownPages = 1;
};

struct Crowd {
  uint64_t clusters = 0;
  /// How many run at once.
  uint64_t wave = 0;
  double l2Bytes = 0;
  /// The arrays that earlier launches have left in L2.
  std::span<const AddressRange> cached;
};

/// By walk: how many different places a wave starts it at, to within `grain` bytes.
std::vector<double> countPlaces(const Starts &starts, size_t walks, const Crowd &crowd,
                                uint64_t grain = 1);

/// By walk. `typical` has the mean bytes of a cluster. The first stretch starts the grid.
std::vector<Sharing> findSharing(std::span<const Starts> stretches, std::span<const Walk> typical,
                                 const Crowd &crowd);

} // namespace heddle::sim::timing
