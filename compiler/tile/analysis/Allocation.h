// Places a function's buffers in shared or in tensor memory. Those never live together may overlap.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

struct Allocation {
  struct Buffer {
    AllocOp op;
    int64_t bytes, offset;
    /// The first and last op during which it is live, counting the function's ops in order.
    int first, last;
    /// The role that it belongs to, if any, and the range in which that runs.
    Operation *role = nullptr;
    std::pair<int, int> forked;
  };
  SmallVector<Buffer> buffers;
  int64_t totalBytes = 0;
};

/// With `repeats`, as if all that follows the kernel's producer stood in a loop.
Allocation allocateShared(Operation *function, bool repeats = false);

/// Its bytes are those of one lane.
Allocation allocateTensorMemory(Operation *function);

/// Whether rings of a single stage for these loads would fit. Each takes over its tile's buffer, if
/// it has one.
bool hasRoomForRings(Operation *function, ArrayRef<LoadOp> loads);

bool fitsShared(Operation *function, int64_t moreBytes = 0);
/// How many thread blocks one multiprocessor's shared memory holds: of this function, or of a size.
int64_t residentBlocks(Operation *function, int64_t moreBytes = 0, bool repeats = false);
int64_t blocksThatFit(const Chip &chip, int64_t sharedBytes);

} // namespace heddle::tile
