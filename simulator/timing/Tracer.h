// Runs single clusters of a launch, in any order and without changing memory.
#pragma once

#include "simulator/Cluster.h"
#include "simulator/Watchdog.h"
#include "simulator/timing/Recorder.h"
#include "simulator/timing/Slice.h"

namespace heddle::sim::timing {

/// The clusters that start, where the GPU holds `resident` at once. If they cancel the others and
/// do their work, they are taken to share that out in turn.
Extent launchedClusters(const Code &code, const Grid &grid, uint64_t resident);

class Tracer {
public:
  /// The GPU holds `resident` clusters at once.
  Tracer(const Code &code, const Schedule &schedule, const Grid &grid, uint64_t resident);

  /// With events, for a replay.
  Trace trace(uint64_t index) { return run(index, /*keepsEvents=*/true, UINT32_MAX); }
  double measure(uint64_t index) { return run(index, /*keepsEvents=*/false, UINT32_MAX).work; }
  /// Runs only long enough to see where the first walks start.
  std::vector<Walk> probe(uint64_t index);

  /// Whether clusters wait for one another or share out their work, and so were all run together.
  bool ranTogether() const { return !together.empty(); }

  Recorder recorder;

private:
  struct Stuck {};

  void build();
  std::unique_ptr<Cluster> makeCluster();
  Trace run(uint64_t index, bool keepsEvents, unsigned rounds);
  Trace runAlone(uint64_t index, bool keepsEvents, unsigned rounds);
  void runTogether();

  const Code &code;
  const Grid &whole;
  uint64_t resident;
  uint64_t launched;
  Slice slice;
  Program program;
  std::optional<Grid> grid;
  Tallies tallies;
  Watchdog watchdog;
  std::unique_ptr<Cluster> cluster;
  /// The round in which the last cluster that ran alone began its last walk that loads.
  unsigned lastNewWalk = 0;
  std::optional<unsigned> probeRounds;
  bool needsCompany = false;
  std::vector<Trace> together;
};

} // namespace heddle::sim::timing
