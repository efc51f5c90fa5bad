#include "simulator/ptx/Target.h"

namespace heddle::sim::ptx {

std::optional<Target> findTarget(std::string_view name) {
  // By the most shared memory that a block may opt into, in KiB. The chips before sm_80 are here
  // because compilers default to them.
  static const std::map<uint32_t, std::vector<unsigned>> chips = {
      {48, {50, 52, 53, 60, 61, 62}}, {64, {75}},      {96, {70}},
      {99, {86, 89, 120, 121}},       {163, {80, 87}}, {227, {90, 100, 103, 110}}};
  char suffix = name.ends_with('a') || name.ends_with('f') ? name.back() : '\0';
  if (suffix != 0)
    name.remove_suffix(1);
  Limits limits{.threadsPerBlock = 1024,
                .block = {1024, 1024, 64},
                .grid = {INT32_MAX, UINT16_MAX, UINT16_MAX}};
  for (const auto &[kibibytes, capabilities] : chips) {
    limits.sharedBytes = kibibytes << 10;
    for (unsigned capability : capabilities)
      if (name == concat("sm_", capability))
        return Target{capability, limits, suffix};
  }
  return std::nullopt;
}

} // namespace heddle::sim::ptx
