// The fences between a kernel's write of a tensor map and the copy engine's use of it: a release by
// the writer, and then an acquire in each block that copies.
#pragma once

#include "simulator/checks/Order.h"

namespace heddle::sim::checks {

class TensorMaps {
public:
  struct Write {
    EventRef event;
    unsigned lane = 0;
  };
  /// The last to each map, over the whole launch.
  using Writes = std::unordered_map<const std::byte *, Write>;

  TensorMaps(const Order &order, Writes &writes) : order(order), writes(writes) {}

  void write(const Warp &warp, unsigned lane, const std::byte *map);
  void release(const Warp &warp);
  void acquire(const Warp &warp, const std::byte *map);
  void use(const Warp &warp, unsigned lane, const std::byte *map) const;

private:
  struct Acquired {
    EventRef write;
    EventRef fence;
  };

  const Order &order;
  Writes &writes;
  /// Each stays pending until its release.
  std::vector<EventRef> unreleased;
  /// By the map and the seat of the warp.
  std::map<const std::byte *, std::map<unsigned, Acquired>> acquired;
};

} // namespace heddle::sim::checks
