// The copy engine's description of a tensor in global memory, and of the box that it copies.
#pragma once

#include "runtime/Device.h"
#include "simulator/ptx/Types.h"

namespace heddle::sim::ptx {

/// The real layout is opaque, so this one is the simulator's own. The innermost dimension is first,
/// and the codes are those of `tensormap.replace`.
struct TensorMap {
  static constexpr unsigned maxRank = 5;
  static constexpr uint32_t bytes = 128;
  static constexpr uint32_t alignment = 64;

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
  /// None for the types that are converted or packed on the way.
  std::optional<Type> element() const;
  /// Empty if the map can be used for a copy of that rank.
  std::string findObjection(size_t rank) const;
};
static_assert(sizeof(TensorMap) == TensorMap::bytes);

} // namespace heddle::sim::ptx
