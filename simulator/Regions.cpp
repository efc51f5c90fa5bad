#include "simulator/Regions.h"

#include "simulator/Error.h"

#include <algorithm>

namespace heddle::sim {

RegionMap::RegionMap(std::vector<runtime::Region> named) : regions(std::move(named)) {
  std::ranges::sort(regions, {}, &runtime::Region::address);
  for (const runtime::Region &region : regions) {
    uint64_t end = region.address + region.bytes;
    if (!ranges.empty() && region.address < ranges.back().end)
      ranges.back().end = std::max(ranges.back().end, end);
    else if (region.bytes != 0)
      ranges.push_back({region.address, end});
  }
}

AddressRange RegionMap::find(uint64_t address) const {
  auto range = std::ranges::upper_bound(ranges, address, {}, &AddressRange::end);
  return range != ranges.end() && range->begin <= address ? *range : AddressRange{};
}

std::string RegionMap::describe(uint64_t address) const {
  if (regions.empty())
    return concat("address ", hex(address), ", in a launch that was given no memory");
  return concat("address ", hex(address), ", ", describeOffset(address));
}

std::string RegionMap::describeOffset(uint64_t address) const {
  auto distance = [=](const runtime::Region &region) -> uint64_t {
    if (address < region.address)
      return region.address - address;
    uint64_t offset = address - region.address;
    return offset < region.bytes ? 0 : offset - region.bytes + 1;
  };
  const runtime::Region &nearest = *std::ranges::min_element(regions, {}, distance);
  auto offset = static_cast<int64_t>(address - nearest.address);
  return sim::describeOffset(offset, nearest.name, nearest.bytes);
}

std::string describeOffset(int64_t offset, std::string_view name, uint64_t bytes) {
  return concat("offset ", offset, " of ", name, ", which has ", bytes, " bytes");
}

} // namespace heddle::sim
