// How much the simulator holds. docs/limits.md lists this beside the other limits.
#pragma once

#include <cstdint>
#include <unistd.h>

namespace heddle::sim {

/// Of all allocations at once. Each is filled with poison, so the system would end a process that
/// had more, where an allocation itself seldom fails.
inline uint64_t memoryLimit() {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

} // namespace heddle::sim
