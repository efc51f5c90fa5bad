// The ways from one distributed layout to another, and their costs.
#pragma once

#include "compiler/layout/Layout.h"

namespace heddle {

/// A conversion in which no element leaves its warp.
struct WarpExchange {
  /// Register bits on both sides, whose elements travel together in one 32-bit word.
  Bits packed = 0;
  /// Bits that the source has in registers and the result in threads. A thread chooses by them.
  Bits selected = 0;
  /// Whether any element changes lanes.
  bool shuffles = false;
  int64_t cost = 0;
};

std::optional<WarpExchange> planWarpExchange(const Layout &from, const Layout &to,
                                             int elementBytes);

enum class Route : uint8_t { Registers, Shuffles, SharedMemory };

struct ConversionPlan {
  Route route;
  /// In the units of `sharedAccessCost`.
  int64_t cost;
};

ConversionPlan cheapestConversion(const Layout &from, const Layout &to, int elementBytes);

} // namespace heddle
