// The fences between a kernel's write of a tensor map and TMA's use of it: a release by
// the writer, and then an acquire in each block that copies.
#pragma once

#include "simulator/checks/Order.h"

namespace heddle::sim::checks {

class TensorMaps {
public:
  /// The last write to each map, over the whole launch.
  using Writes = std::unordered_map<const std::byte *, Step>;

  TensorMaps(const Order &order, Writes &writes) : order(order), writes(writes) {}

  void write(const Warp &warp, unsigned lane, const std::byte *map) {
    EventRef event = unreleased.emplace_back(order.begin(warp, Access::Store));
    event->pending = laneBit(lane);
    writes[map] = {event, lane};
  }

  void release(const Warp &warp) {
    std::erase_if(unreleased, [&](const EventRef &event) {
      if (order.follows(warp, *event))
        event->pending = 0;
      return event->pending == 0;
    });
  }

  void acquire(const Warp &warp, const std::byte *map) {
    if (auto found = writes.find(map); found != writes.end() && found->second.event->pending == 0)
      acquired[map][warp.id] = {found->second.event, order.begin(warp, Access::Load)};
  }

  void use(const Warp &warp, unsigned lane, const std::byte *map) const {
    auto found = writes.find(map);
    if (found == writes.end())
      return;
    const Step &last = found->second;
    if (auto fences = acquired.find(map); fences != acquired.end())
      for (const auto &[warpId, each] : fences->second)
        if (&*each.write == &*last.event && order.follows(warp, *each.fence))
          return;
    fail(warp.cluster,
         {"missing proxy fence", partyOf(warp, lane, "TMA copy"),
          "may not see the tensor map at " + describePlace(warp.cluster, map, /*shared=*/false),
          partyOf(*last.event, last.lane, /*shared=*/false),
          "fence.proxy.tensormap::generic must release the map, and then acquire it"});
  }

private:
  struct Acquired {
    EventRef write;
    EventRef fence;
  };

  const Order &order;
  Writes &writes;
  /// Each stays pending until its release.
  std::vector<EventRef> unreleased;
  /// By the map and `Warp::id`.
  std::map<const std::byte *, std::map<unsigned, Acquired>> acquired;
};

} // namespace heddle::sim::checks
