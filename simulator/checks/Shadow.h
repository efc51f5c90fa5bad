// For each granule of shared and global memory, the accesses that a later one may yet race with.
#pragma once

#include "simulator/checks/Event.h"

#include <unordered_map>

namespace heddle::sim::checks {

/// A bit for each byte of a granule.
using ByteMask = uint64_t;
constexpr unsigned maxGranuleBytes = 64;
constexpr unsigned sharedGranuleBytes = 16;

constexpr ByteMask byteRange(unsigned begin, unsigned end) {
  return ~ByteMask{0} >> (maxGranuleBytes - (end - begin)) << begin;
}

/// The part of an event that touched one granule.
struct Piece {
  LaneMask lanes = 0;
  ByteMask bytes = 0;
  /// Of an asynchronous copy, a hash of where it reads: its data is not there yet to compare.
  uint16_t source = 0;
  /// Where the first lane's access begins, and how much further on each next lane's does.
  int8_t start = 0;
  uint8_t stride = 0;

  /// How far from the first is the lane that touched that byte.
  unsigned stepsTo(unsigned byte) const { return stride != 0 ? (byte - start) / stride : 0; }
};

struct Record : Piece {
  uint32_t next = 0;
  EventRef event;
};

/// Lists of records, newest first. A link is the index of a record, and 0 ends a list.
class Shadow {
public:
  struct Granule {
    uintptr_t begin = 0;
    unsigned bytes = 0;
    uint32_t *list = nullptr;
  };

  /// Large granules suit accesses that sweep through memory, and small ones those that hit the same
  /// words again and again. The first access to a page chooses for it, with `preferredBytes`.
  Granule globalAt(uintptr_t address, unsigned preferredBytes) {
    return find(address, 2 * (address / pageBytes), preferredBytes);
  }
  Granule sharedAt(uintptr_t address) {
    return find(address, 2 * (address / pageBytes) + 1, sharedGranuleBytes);
  }

  Record &operator[](uint32_t link) { return slabs[link / slabRecords][link % slabRecords]; }

  void prepend(uint32_t &list, const EventRef &event, const Piece &piece, bool shared) {
    if (unused[shared] == 0)
      addSlab(shared);
    uint32_t link = unused[shared];
    Record &record = (*this)[link];
    unused[shared] = record.next;
    record.event = event;
    static_cast<Piece &>(record) = piece;
    record.next = std::exchange(list, link);
  }

  /// Leaves `link` at the record that followed.
  void remove(uint32_t &link) {
    Record &record = (*this)[link];
    record.event = {};
    uint32_t &first = unused[holdsShared[link / slabRecords]];
    first = std::exchange(link, std::exchange(record.next, first));
  }

  void forgetShared(const Buffer &memory) {
    for (size_t offset = 0; offset < memory.size(); offset += sharedGranuleBytes)
      for (uint32_t &list = *sharedAt(memory.address() + offset).list; list != 0;)
        remove(list);
  }

private:
  static constexpr size_t pageBytes = 4096;
  static constexpr size_t slabRecords = 1024;

  struct Page {
    unsigned shift = 0;
    std::vector<uint32_t> lists;
  };

  [[gnu::noinline]] void addSlab(bool shared) {
    holdsShared.push_back(shared);
    slabs.push_back(std::make_unique<Record[]>(slabRecords));
    for (size_t end = slabs.size() * slabRecords, link = end - 1;
         link != 0 && link >= end - slabRecords; --link)
      (*this)[link].next = std::exchange(unused[shared], link);
  }

  [[gnu::noinline]] Page &pageAt(uintptr_t key, unsigned preferredBytes) {
    Page &page = pages[key];
    if (page.lists.empty())
      page = {static_cast<unsigned>(std::countr_zero(preferredBytes)),
              std::vector<uint32_t>(pageBytes / preferredBytes)};
    return page;
  }

  Granule find(uintptr_t address, uintptr_t key, unsigned preferredBytes) {
    auto &[recentKey, page] = recentPages[key % recentPages.size()];
    if (std::exchange(recentKey, key) != key)
      page = &pageAt(key, preferredBytes);
    return {address >> page->shift << page->shift, 1U << page->shift,
            &page->lists[address % pageBytes >> page->shift]};
  }

  std::unordered_map<uintptr_t, Page> pages;
  std::array<std::pair<uintptr_t, Page *>, 1024> recentPages = {};
  std::vector<std::unique_ptr<Record[]>> slabs;
  /// Records of shared memory come and go with each block. Kept apart, they stay in the cache.
  std::vector<uint8_t> holdsShared;
  std::array<uint32_t, 2> unused = {};
};

} // namespace heddle::sim::checks
