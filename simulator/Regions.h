// The global memory that a launch may touch.
#pragma once

#include "runtime/Device.h"

#include <vector>

namespace heddle::sim {

struct AddressRange {
  uint64_t begin = 0;
  uint64_t end = 0;

  bool holds(uint64_t address, uint64_t bytes) const {
    return address >= begin && address <= end && bytes <= end - address;
  }
};

class RegionMap {
public:
  /// Regions may overlap, as views of one array do.
  explicit RegionMap(std::vector<runtime::Region> named);

  /// The permitted range around `address`; an empty one if there is none.
  AddressRange find(uint64_t address) const;
  /// For reports: the address as an offset from the nearest region.
  std::string describe(uint64_t address) const;
  /// The offset alone. There must be a region.
  std::string describeOffset(uint64_t address) const;

private:
  std::vector<runtime::Region> regions;
  /// Sorted and disjoint.
  std::vector<AddressRange> ranges;
};

/// "offset -4 of argument 1, which has 64 bytes"
std::string describeOffset(int64_t offset, std::string_view name, uint64_t bytes);

} // namespace heddle::sim
