// What one cluster of blocks did: the basic blocks of each warp, and what their operations touched.
#pragma once

#include "simulator/Regions.h"

namespace heddle::sim::timing {

constexpr unsigned lineBytes = 128;
constexpr unsigned dramPageBytes = 1024;

/// One execution of an operation. Lanes that name different mbarriers or boxes have one each.
struct Event {
  uint32_t next = 0;
  /// An mbarrier's place in the cluster's shared memory, or a barrier's number.
  uint32_t object = 0;
  /// For an mbarrier, the bytes that it is to expect. For TMA, those that it moves.
  int32_t bytes = 0;
  /// Arrivals, warps at a barrier, the parity that is awaited, or the ranks that TMA writes to.
  /// For the tensor core's work, the cells of the accumulator that each block takes the time for.
  uint32_t count = 0;
  /// Through shared memory, or lines of L1.
  uint16_t passes = 0;
  /// Of a `cp.async`: the further passes for its bank conflicts.
  uint16_t conflicts = 0;
  /// What L1 does not hold, as lines and as sectors.
  uint16_t requests = 0;
  uint16_t sectors = 0;
  /// The part of that which is new to this cluster, as pages of DRAM and as sectors.
  uint16_t newPages = 0;
  uint16_t newSectors = 0;
  bool isGlobal = false, usesL1 = false;
};

struct WarpTrace {
  std::vector<uint32_t> visits;
  /// For each slot of each visit in turn, its first event. Event 0 stands for none.
  std::vector<uint32_t> slots;
  std::vector<Event> events = {{}};
};

/// The global memory that one operation walks through, as its first warp sees it.
struct Walk {
  uint32_t warpId = UINT32_MAX;
  uint64_t start = 0;
  /// It begins with `length` accesses that are `stride` apart.
  int64_t stride = 0;
  uint64_t length = 0;
  bool hasTurned = false;
  AddressRange array;
  bool stores = false, updates = false;
  /// Those of all the warps that were new to the cluster.
  double newBytes = 0;

  bool exists() const { return warpId != UINT32_MAX; }
};

struct Trace {
  /// By `Warp::id`. Empty unless events were asked for.
  std::vector<WarpTrace> warps;
  /// By `Code::walkOf`.
  std::vector<Walk> walks;
  /// The sum of `Schedule::Block::work`.
  double work = 0;
  /// The steps that a replay takes.
  uint64_t steps = 0;
};

} // namespace heddle::sim::timing
