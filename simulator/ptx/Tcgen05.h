// What the `tcgen05` instructions have in common.
#pragma once

#include "simulator/TensorMemory.h"
#include "simulator/ptx/Decoder.h"

namespace heddle::sim::ptx {

/// A place in tensor memory, as the two halves of its address give it.
struct Cell {
  uint32_t lane = 0;
  uint32_t column = 0;
};

/// `[base + offset]`, in tensor memory.
class TensorAddress {
public:
  TensorAddress() = default;
  explicit TensorAddress(Decoder &decoder);

  explicit operator bool() const { return static_cast<bool>(base); }
  Cell of(const Warp &warp, unsigned lane) const;
  /// The column of an address that must be in lane 0.
  uint32_t columnOf(const Warp &warp, unsigned lane) const;
  /// For an address that all lanes must agree on.
  Cell ofWarp(const Warp &warp) const;

private:
  Register base;
  uint32_t offset = 0;
};

/// Takes `.cta_group`, and returns whether it names a pair of blocks.
bool takePairing(Decoder &decoder);

/// A bit for the warp's own block, and if it `pairs`, one for the other of its pair.
LaneMask ranksOfGroup(const Warp &warp, unsigned lane, bool pairs);

/// Returns the area. Faults unless all of it is allocated.
TensorArea requireAllocated(const Warp &warp, unsigned lane, const TensorArea &area);

// The instructions, once the word after `tcgen05` has been taken.

void decodeTensorLoadOrStore(Decoder &decoder, bool stores);
void decodeTensorWait(Decoder &decoder, bool stores);
void decodeTensorCopy(Decoder &decoder);
void decodeTensorShift(Decoder &decoder);
void decodeTensorMma(Decoder &decoder);

} // namespace heddle::sim::ptx
