// Watches a slice run, and writes down a trace for each cluster.
#pragma once

#include "simulator/Cluster.h"
#include "simulator/timing/Schedule.h"
#include "simulator/timing/Trace.h"

#include <set>

namespace heddle::sim::timing {

/// What decides whether a cluster finds again what it has read itself.
struct Caches {
  /// One block's part of L1.
  double l1Bytes = 0;
  double l2Bytes = 0;
  /// By walk: the bytes that all resident clusters bring into L2 for each that one of them does.
  std::vector<double> crowding;
};

class Recorder {
public:
  /// Thrown when the slice reads memory that one of the skipped `missingStores` should have set.
  struct NeedsStores {};

  Recorder(const Code &code, const Schedule &schedule) : code(code), schedule(schedule) {}
  Recorder(const Recorder &) = delete;
  Recorder &operator=(const Recorder &) = delete;
  ~Recorder() { restoreMemory(); }

  /// The actions of a sliced program: at the start of a basic block, and beside an operation.
  Action visit(uint32_t block, uint32_t cost);
  Action observe(uint32_t operation, bool runs);

  /// The state of one cluster that is under way.
  struct Session {
    Session(const Code &code, const Cluster &cluster, bool keepsEvents);

    Trace trace;
    /// For each warp and basic block, where the slots of the latest visit start.
    std::vector<uint32_t> firstSlots;
    /// For each word of shared memory, the last store to it if that was skipped.
    std::vector<uint32_t> skippedStores;
    /// The same for global memory, by whole arrays.
    std::map<uint32_t, AddressRange> skippedGlobalStores;
  };
  /// Before a cluster runs.
  void follow(Session &cluster) { session = &cluster; }
  /// Empties the caches of what the clusters so far have brought.
  void forgetCaches();
  /// Undoes every write to global memory.
  void restoreMemory();
  void requireStores() const {
    if (!missingStores.empty())
      throw NeedsStores();
  }

  Caches caches;
  bool tracksSharedStores = false;
  std::set<uint32_t> missingStores;
  /// The arrays from which the slice has read values.
  std::set<uint64_t> decidingArrays;
  /// Grows with the host's time, and is the same on every run.
  uint64_t effort = 0;

private:
  /// What is remembered of a line of global memory, or of a box of TMA.
  struct Line {
    uint64_t address = 0;
    double inL1Since = 0, inL2Since = 0;
    /// A bit for each sector.
    uint8_t inL1 = 0, inL2 = 0, written = 0;
  };
  struct Site;

  Event *addEvent(const Warp &warp, const Site &site);
  void observeAccess(Warp &warp, LaneMask lanes, Site &site);
  void observeCopy(Warp &warp, LaneMask lanes, Site &site);
  void observeShared(Warp &warp, LaneMask lanes, Site &site);
  unsigned countSharedPasses(const Warp &warp, LaneMask lanes, Site &site) const;
  /// Gives the event, or null if none are kept.
  Event *observeGlobal(Warp &warp, LaneMask lanes, Site &site);
  void observeTma(Warp &warp, unsigned lane, Site &site);
  void observeTensorMap(Warp &warp, LaneMask lanes, const Site &site);
  void observeMbarrier(Warp &warp, LaneMask lanes, const Site &site);
  void observeTensorWork(Warp &warp, unsigned lane, const Site &site);
  /// A commit or a cancellation, which arrives at mbarriers later.
  void observeLateArrival(Warp &warp, unsigned lane, const Site &site);
  void observeBarrier(Warp &warp, LaneMask lanes, const Site &site);
  void noteSharedBytes(const Warp &warp, uint64_t address, uint32_t bytes, const Site &site,
                       bool reads, bool writes);
  void noteWalk(const Warp &warp, const Site &site, uint64_t address);
  void noteNewSectors(const Site &site, Event &event, unsigned sectors);
  void saveMemory(std::byte *place, size_t bytes) {
    overwritten.emplace_back(place, std::vector(place, place + bytes));
  }
  Line &lineAt(uint64_t address);

  const Code &code;
  const Schedule &schedule;
  Session *session = nullptr;
  /// Whether global memory has been touched since a loop last ended a warp's turn.
  bool hasWalked = false;
  std::vector<Line> lines;
  /// The bytes that have come into each cache.
  double l1Clock = 0, l2Clock = 0;
  std::vector<std::pair<std::byte *, std::vector<std::byte>>> overwritten;
};

} // namespace heddle::sim::timing
