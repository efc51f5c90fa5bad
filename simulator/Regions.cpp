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

/// An offset that passes 2^31 elements turns negative, and falls 2^32 elements short.
static std::string blameOverflow(std::span<const runtime::Region> regions, uint64_t address) {
  constexpr std::string_view remedy = "; compute it in 64 bits";
  for (const runtime::Region &region : regions)
    for (uint64_t bytes : {1, 2, 4, 8})
      if (uint64_t meant = address + (bytes << 32) - region.address;
          meant < region.bytes && meant / bytes > INT32_MAX)
        return concat(": a 32-bit offset overflowed on its way to element ", meant / bytes, " of ",
                      region.name, remedy);
  for (const runtime::Region &region : regions)
    if (uint64_t before = region.address - address; before >= 1 << 29 && before <= 8ULL << 31)
      return concat(": a 32-bit offset may have overflowed", remedy);
  return {};
}

std::string RegionMap::describe(uint64_t address) const {
  if (regions.empty())
    return concat("address ", hex(address), ", in a launch that was given no memory");
  return concat("address ", hex(address), ", ", describeOffset(address),
                blameOverflow(regions, address));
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
