#include "simulator/amdgpu/Chip.h"

#include <algorithm>

namespace heddle::sim::amdgpu {

const Chip *findChip(std::string_view name) {
  static constexpr auto chips = std::to_array<Chip>({{"gfx90a", gfx90a, 64, 64 << 10},
                                                     {"gfx942", gfx942, 64, 64 << 10},
                                                     {"gfx950", gfx950, 64, 160 << 10},
                                                     {"gfx1100", rdna3, 32, 64 << 10},
                                                     {"gfx1101", rdna3, 32, 64 << 10},
                                                     {"gfx1151", rdna3, 32, 64 << 10},
                                                     {"gfx1200", rdna4, 32, 64 << 10},
                                                     {"gfx1201", rdna4, 32, 64 << 10}});
  auto found = std::ranges::find(chips, name, &Chip::name);
  return found == chips.end() ? nullptr : &*found;
}

/// The second half of a wave is served as the first is.
static Banking inEachHalf(unsigned banks, std::vector<LaneMask> phases) {
  for (size_t i = 0, count = phases.size(); i < count; ++i)
    phases.push_back(phases[i] << laneChunk);
  return {banks, std::move(phases)};
}

const Banking *Chip::banking(Access::Kind kind, uint32_t bytes) const {
  static const Banking quadsOver32 = inEachHalf(32, {0xf0000f, 0xf00f0, 0xf0000f00, 0xf00f000});
  static const Banking quadsOver64 = inEachHalf(64, {0xff0f00f, 0xf00f0ff0});
  static const Banking pairsOver64 = inEachHalf(64, {UINT32_MAX});
  static const Banking wordsOver64 = {64, {UINT64_MAX}};
  if (kind != Access::Load || bit == rdna4)
    return nullptr;
  if (bit == gfx950)
    return bytes == 16 ? &quadsOver64 : bytes == 8 ? &pairsOver64 : &wordsOver64;
  return bytes == 16 ? &quadsOver32 : nullptr;
}

} // namespace heddle::sim::amdgpu
