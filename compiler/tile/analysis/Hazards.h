// Where threads need a barrier, so that one's access to memory does not race with another's.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

struct Hazard {
  Operation *earlier, *later;
  /// The barrier belongs before this op: `later`, or a loop that holds it but not `earlier`.
  Operation *barrierBefore;
};

/// A barrier separates the accesses of two threads. A proxy fence separates a thread's from those
/// of a warpgroup MMA or TMA; only buffers `as_written` are examined for these. A cluster's barrier
/// comes before a thread block reaches into memory that another may not have made ready.
enum class Remedy : uint8_t { Barrier, Fence, ClusterBarrier };

/// One hazard for each remedy that a function still needs. Its buffers must have their offsets.
SmallVector<Hazard> findHazards(FunctionOpInterface function, Remedy remedy = Remedy::Barrier);

} // namespace heddle::tile
