#include "simulator/checks/TensorMaps.h"

#include "simulator/Cluster.h"
#include "simulator/checks/Reports.h"

namespace heddle::sim::checks {

void TensorMaps::write(const Warp &warp, unsigned lane, const std::byte *map) {
  EventRef event = unreleased.emplace_back(order.begin(warp, Access::Store));
  event->pending = laneBit(lane);
  writes[map] = {event, lane};
}

void TensorMaps::release(const Warp &warp) {
  std::erase_if(unreleased, [&](const EventRef &event) {
    if (order.follows(warp, *event))
      event->pending = 0;
    return event->pending == 0;
  });
}

void TensorMaps::acquire(const Warp &warp, const std::byte *map) {
  if (auto found = writes.find(map); found != writes.end() && found->second.event->pending == 0)
    acquired[map][warp.seat()] = {found->second.event, order.begin(warp, Access::Load)};
}

void TensorMaps::use(const Warp &warp, unsigned lane, const std::byte *map) const {
  auto found = writes.find(map);
  if (found == writes.end())
    return;
  const Write &last = found->second;
  if (auto fences = acquired.find(map); fences != acquired.end())
    for (const auto &[seat, each] : fences->second)
      if (&*each.write == &*last.event && order.follows(warp, *each.fence))
        return;
  fail(warp.cluster(),
       {"missing proxy fence", partyOf(warp, lane, "bulk copy"),
        "may not see the tensor map at " + describePlace(warp.cluster(), map, /*shared=*/false),
        partyOf(*last.event, last.lane, /*shared=*/false),
        "fence.proxy.tensormap::generic must release the map, and then acquire it"});
}

} // namespace heddle::sim::checks
