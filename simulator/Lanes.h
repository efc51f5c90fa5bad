// Sets of lanes.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace heddle::sim {

/// A program chooses the width of its warps: a multiple of `laneChunk`, up to `maxLanes`.
constexpr unsigned laneChunk = 32;
constexpr unsigned maxLanes = 64;
/// In a warpgroup.
constexpr unsigned warpsPerGroup = 4;

using LaneMask = uint64_t;
template <typename T>
using PerLane = std::array<T, maxLanes>;

constexpr LaneMask laneBit(unsigned lane) { return LaneMask{1} << lane; }
constexpr bool hasLane(LaneMask lanes, unsigned lane) { return (lanes >> lane & 1) != 0; }
constexpr unsigned firstLane(LaneMask lanes) { return std::countr_zero(lanes); }
constexpr LaneMask lowLanes(unsigned count) {
  return count >= maxLanes ? ~LaneMask{0} : laneBit(count) - 1;
}

/// `for (unsigned lane : EachLane(mask))` visits the lanes of a set in rising order.
class EachLane {
public:
  explicit EachLane(LaneMask lanes) : rest(lanes) {}
  EachLane begin() const { return *this; }
  static EachLane end() { return EachLane(0); }
  unsigned operator*() const { return firstLane(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator==(const EachLane &) const = default;

private:
  LaneMask rest;
};

} // namespace heddle::sim
