// For each 16 bytes of shared and global memory, the accesses that a later one may yet race with.
#pragma once

#include "simulator/checks/Event.h"

#include <unordered_map>

namespace heddle::sim::checks {

constexpr unsigned granuleBytes = 16;
/// A bit for each byte of a granule.
using ByteMask = uint16_t;
constexpr ByteMask wholeGranule = UINT16_MAX;

/// The part of an event that touched one granule.
struct Record {
  EventRef event;
  LaneMask lanes = 0;
  ByteMask bytes = 0;
  /// Of an asynchronous copy, a hash of where it reads: its data is not there yet to compare.
  uint16_t source = 0;
  uint32_t next = 0;
};

/// Lists of records, newest first. A link is the index of a record, and 0 ends a list.
class Shadow {
public:
  uint32_t &listAt(uintptr_t address) {
    uintptr_t number = address / pageBytes;
    auto &[cachedNumber, page] = recentPages[number % recentPages.size()];
    if (cachedNumber != number) {
      cachedNumber = number;
      page = &pages[number];
    }
    return (*page)[address % pageBytes / granuleBytes];
  }

  Record &operator[](uint32_t link) { return slabs[link / slabRecords][link % slabRecords]; }

  void prepend(uint32_t &list, Record record) {
    uint32_t link = unused != 0 ? std::exchange(unused, (*this)[unused].next) : count++;
    if (link / slabRecords == slabs.size())
      slabs.push_back(std::make_unique<Record[]>(slabRecords));
    record.next = std::exchange(list, link);
    (*this)[link] = std::move(record);
  }

  /// Leaves `link` at the record that followed.
  void remove(uint32_t &link) {
    Record &record = (*this)[link];
    record.event = {};
    unused = std::exchange(link, std::exchange(record.next, unused));
  }

  void forget(const Buffer &memory) {
    for (size_t offset = 0; offset < memory.size(); offset += granuleBytes)
      for (uint32_t &list = listAt(memory.address() + offset); list != 0;)
        remove(list);
  }

private:
  static constexpr size_t pageBytes = 16 << 10;
  static constexpr size_t slabRecords = 4096;
  using Page = std::array<uint32_t, pageBytes / granuleBytes>;

  std::unordered_map<uintptr_t, Page> pages;
  std::array<std::pair<uintptr_t, Page *>, 256> recentPages = {};
  std::vector<std::unique_ptr<Record[]>> slabs;
  uint32_t count = 1;
  uint32_t unused = 0;
};

} // namespace heddle::sim::checks
