#include "simulator/ptx/Target.h"

namespace heddle::sim::ptx {

std::optional<Target> findTarget(std::string_view name) {
  struct Row {
    unsigned capability;
    /// The most that a block may opt into.
    uint32_t sharedKibibytes;
  };
  // The chips before sm_80 are here because compilers default to them.
  constexpr std::array<Row, 18> rows = {{{50, 48},
                                         {52, 48},
                                         {53, 48},
                                         {60, 48},
                                         {61, 48},
                                         {62, 48},
                                         {70, 96},
                                         {75, 64},
                                         {80, 163},
                                         {86, 99},
                                         {87, 163},
                                         {89, 99},
                                         {90, 227},
                                         {100, 227},
                                         {103, 227},
                                         {110, 227},
                                         {120, 99},
                                         {121, 99}}};
  char suffix = name.ends_with('a') || name.ends_with('f') ? name.back() : '\0';
  if (suffix != 0)
    name.remove_suffix(1);
  for (const Row &row : rows)
    if (name == concat("sm_", row.capability))
      return Target{row.capability,
                    {.threadsPerBlock = 1024,
                     .sharedBytes = row.sharedKibibytes << 10,
                     .block = {1024, 1024, 64},
                     .grid = {INT32_MAX, UINT16_MAX, UINT16_MAX}},
                    suffix};
  return std::nullopt;
}

} // namespace heddle::sim::ptx
