// Deals a grid's clusters to multiprocessors as a GPU does: in order, to the first that has room.
#pragma once

#include "simulator/Program.h"

namespace heddle::sim::timing {

/// The work of the clusters that were run, by index.
using Works = std::map<uint64_t, double>;

/// What the multiprocessor gets that ends last.
struct Load {
  struct Cluster {
    /// One that was run, and stands for it.
    uint64_t like = 0;
    double work = 0;
    /// How many multiprocessors run one such at the same time.
    double copies = 0;
  };
  std::vector<Cluster> clusters;
  bool isEven = true;
};

bool isEven(const Works &works);

/// `places` multiprocessors, or sets of them that a cluster takes, hold `resident` clusters each.
Load dispatch(const Extent &grid, const Works &works, uint64_t places, uint64_t resident,
              double bunching);

} // namespace heddle::sim::timing
