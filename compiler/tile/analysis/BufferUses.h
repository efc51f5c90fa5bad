// What an op does to a buffer, where buffers may pass through control flow and into roles.
#pragma once

#include "compiler/tile/ir/Explicit.h"

namespace heddle::tile {

/// Every allocation of which the buffer may be a part.
SmallVector<AllocOp, 1> allocationsOf(Value buffer);

/// Work that goes on after the op that starts it, by the kind of wait that ends it.
enum class Background : uint8_t { None, Copy, TmaLoad, TmaStore, Dot, TensorWork };

struct BufferUse {
  Value buffer;
  bool writes;
  /// The use is as an mbarrier.
  bool mbarriers = false;
  Background starts = Background::None;
};
SmallVector<BufferUse, 2> bufferUsesOf(Operation *op);

struct Wait {
  Background ends = Background::None;
  /// Whether it leaves nothing of that kind running.
  bool drains = false;
};
/// A wait that an author has written, which names no buffers. It is empty for any other op.
Wait writtenWaitOf(Operation *op);

} // namespace heddle::tile
