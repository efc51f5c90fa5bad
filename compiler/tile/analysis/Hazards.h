// Where threads must meet so that one's access to memory does not race with another's.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

struct Hazard {
  Operation *earlier, *later;
  /// The barrier belongs before this op: `later`, or a loop that holds it but not `earlier`.
  Operation *barrierBefore;
};

/// One hazard for each barrier that a function still needs. Its buffers must have their offsets.
SmallVector<Hazard> findHazards(FunctionOpInterface function);

} // namespace heddle::tile
