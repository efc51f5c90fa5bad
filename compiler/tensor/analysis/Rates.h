// What a chip can do in a cycle, from the same files as the timing model's rates.
#pragma once

#include "compiler/chip/Chip.h"

namespace heddle::fused {

struct Rates {
  /// For 16-bit operands, on one multiprocessor.
  double mmaFlops, wgmmaFlops;
  /// Bytes between one multiprocessor and L2, and then for the whole chip.
  double loadBytes, storeBytes, l2Bytes, dramBytes;
  /// Cycles: of a load while memory is busy, between two blocks, and between two launches.
  double latency, blockLatency, launch;
};

/// A chip that has no file has the A100's rates for each multiprocessor.
Rates ratesOf(const Chip &chip);

} // namespace heddle::fused
