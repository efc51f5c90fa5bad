// The instructions into which a TMA copy falls.
#pragma once

#include "compiler/thread/Lowering.h"

namespace heddle::thread {

/// The copies that move a buffer. Each box's first element is a multiple of the box. Of rows that a
/// tile picks, these are only the current warp's.
SmallVector<BoxCopy> boxesOf(Lowering &lowering, Value buffer, Value block,
                             tile::Eviction eviction);

/// The blocks that a `tile.multicast` names. Null for any other buffer.
Value ranksOf(Lowering &lowering, Value buffer);

} // namespace heddle::thread
