// Plays traces on one multiprocessor, or on a cluster's, and finds how long they run.
#pragma once

#include "simulator/Grid.h"
#include "simulator/timing/Reuse.h"
#include "simulator/timing/Schedule.h"

namespace heddle::sim::timing {

struct Machine {
  const Gpu &gpu;
  const Grid &grid;
  const Code &code;
  const Schedule &schedule;
  /// By walk.
  std::span<const Sharing> sharing;
  /// The clusters that it holds at once.
  unsigned resident = 1;
  double clockMhz = 0;
  /// The bytes that L2 writes back to make room for each byte that is read from DRAM.
  double evictions = 0;
};

struct Assignment {
  const Trace *trace = nullptr;
  /// How many multiprocessors run one such at the same time, and so share L2 and DRAM.
  double copies = 1;
};

/// Sums over a stretch of time.
struct Totals {
  double cycles = 0;
  double work = 0;
  double dramBytes = 0;
  /// In cycles.
  std::array<double, UnitCount> busy = {};
  Activities activities = {};
  /// By step, if the launch is profiled.
  std::vector<Activities> steps;

  void add(const Totals &other, double times);
};

/// From the start of a launch, with cold caches, until the last of the clusters has ended.
Totals replayLaunch(const Machine &machine, std::span<const Assignment> clusters,
                    Timeline &timeline);

/// The middle of a launch, where clusters no longer start together: the first ones start `stagger`
/// cycles apart. Each cluster is counted once, and is replayed as often as the others need company.
Totals replayMiddle(const Machine &machine, std::span<const Assignment> clusters, double stagger);

} // namespace heddle::sim::timing
