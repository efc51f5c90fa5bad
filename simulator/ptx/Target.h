// The NVIDIA chips that the simulator stands in for.
#pragma once

#include "simulator/Program.h"

namespace heddle::sim::ptx {

constexpr unsigned warpSize = 32;
/// The values of one 32-bit register.
using Words = std::array<uint32_t, warpSize>;

struct Target {
  /// 90 for sm_90a.
  unsigned capability = 0;
  Limits limits;
  /// 'a' if it has all of one chip's instructions, 'f' if those of the chip's family, and else 0.
  char suffix = 0;
};

/// Takes "sm_90", "sm_90a", "sm_100f" and so on.
std::optional<Target> findTarget(std::string_view name);

} // namespace heddle::sim::ptx
