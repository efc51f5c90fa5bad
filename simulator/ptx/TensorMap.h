// TMA's description of a tensor in global memory, and of the box that it copies.
#pragma once

#include "simulator/Memory.h"
#include "simulator/ptx/Types.h"

namespace heddle::sim::ptx {

/// The real layout is opaque, so this one is the simulator's own. The innermost dimension is first,
/// and the codes are those of `tensormap.replace`.
struct TensorMap {
  static constexpr unsigned maxRank = 5;
  static constexpr uint32_t bytes = 128;
  static constexpr uint32_t alignment = 64;
  static constexpr uint32_t packedFp4 = 13, paddedFp4 = 14, paddedFp6 = 15;
  /// A gather or a scatter has that many rows, whose coordinates follow that of their first column.
  static constexpr unsigned gatheredRows = 4;

  uint64_t address;
  /// In bytes, from the second dimension on.
  std::array<uint64_t, maxRank - 1> strides;
  std::array<uint32_t, maxRank> extents;
  std::array<uint32_t, maxRank> box;
  std::array<uint32_t, maxRank> steps;
  uint32_t rankMinusOne;
  uint32_t elementType;
  uint32_t interleave;
  uint32_t swizzle;
  uint32_t swizzleAtomicity;
  uint32_t fillsWithNan;

  /// Throws an Error for a view that `cuTensorMapEncodeTiled` would refuse.
  static TensorMap encode(const runtime::TensorView &view);
  static std::byte *locate(const Warp &warp, unsigned lane, uint64_t address, Access::Kind kind,
                           Space space = Space::Generic) {
    return locateOne(warp, lane, address, {kind, space, bytes, alignment});
  }
  /// Faults unless the map can be used for a copy of that rank.
  static TensorMap read(const Warp &warp, unsigned lane, const std::byte *place, size_t rank);
  /// None for the types that are converted on the way, and bytes for those of 4 or 6 bits.
  std::optional<Type> element() const;
  unsigned elementBits() const;
  /// Whether each 16 elements get 16 bytes in shared memory, though they need fewer.
  bool isPadded() const { return elementType >= paddedFp4; }
  /// A row of the box, as it is in global memory and as an mbarrier counts it.
  uint32_t rowBytes() const { return box[0] * elementBits() / 8; }
};
static_assert(sizeof(TensorMap) == TensorMap::bytes);

} // namespace heddle::sim::ptx
