// What the simulator knows of each AMD GPU, and the way in for its code.
#pragma once

#include "simulator/Memory.h"

namespace heddle::sim::amdgpu {

/// A set of chips, a bit for each. Those of one RDNA generation run the same IR, and share theirs.
using Chips = unsigned;
constexpr Chips gfx90a = 1, gfx942 = 2, gfx950 = 4, rdna3 = 8, rdna4 = 16;
constexpr Chips cdna = gfx90a | gfx942 | gfx950;
constexpr Chips rdna = rdna3 | rdna4;
constexpr Chips anyChip = cdna | rdna;

struct Chip {
  std::string_view name;
  Chips bit;
  unsigned laneCount;
  uint32_t ldsBytes;

  bool isAmong(Chips chips) const { return (bit & chips) != 0; }
  /// For an LDS access of that many bytes in each lane. Null if lanes go in their order over 32
  /// banks, which is the machine's own rule.
  const Banking *banking(Access::Kind kind, uint32_t bytes) const;
};

/// Null if there is none of that name.
const Chip *findChip(std::string_view name);

/// Turns a kernel's final LLVM IR into a program, for the image's target or else for the chip that
/// the text names. Throws an Error if it refuses the image.
Program load(const runtime::CodeImage &image);

} // namespace heddle::sim::amdgpu
