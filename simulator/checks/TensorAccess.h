// What one execution of a `tcgen05` instruction touches.
#pragma once

#include "simulator/TensorMemory.h"

namespace heddle::sim::checks {

struct TensorAccess {
  /// A warp waits for the first two by itself. The next three are the tensor core's work.
  enum Op : uint8_t { Load, Store, Mma, Copy, Shift, Free };

  Op op = Load;
  std::vector<TensorArea> reads;
  std::vector<TensorArea> writes;
  /// The chunks of each operand in shared memory.
  std::vector<std::vector<const std::byte *>> operands;
  /// Whether what it writes depends on what was there.
  bool updates = false;
  /// Of an MMA: the address and the shape of its accumulator.
  std::array<uint32_t, 3> accumulator = {};
};

} // namespace heddle::sim::checks
