// Asynchronous work, which is held back until the wait that obliges it to be done. A program that
// lacks a wait then computes a wrong result every time, and not by luck.
#pragma once

#include "simulator/Lanes.h"

#include <cstddef>
#include <deque>
#include <functional>
#include <vector>

namespace heddle::sim {

/// Small copies, which each lane groups and waits for by itself.
class AsyncCopies {
public:
  /// Will read `readBytes` and fill the rest of `bytes` with zeros. Hardware may write at any time
  /// from now, so `to` is poisoned at once: that exposes a buffer refilled while still in use.
  void start(unsigned lane, std::byte *to, const std::byte *from, uint8_t bytes, uint8_t readBytes);
  void commit(LaneMask lanes);
  /// Lands all but the latest `pendingGroups` committed groups of each lane.
  void wait(LaneMask lanes, uint64_t pendingGroups);
  void clear();

private:
  struct Copy {
    std::byte *to;
    const std::byte *from;
    uint32_t group;
    uint8_t lane;
    uint8_t bytes;
    uint8_t readBytes;
  };
  std::vector<Copy> copies;
  PerLane<uint32_t> committed = {};
};

/// Larger operations, which complete in order, a group at a time.
class AsyncQueue {
public:
  void start(std::function<void()> work) { items.push_back({committed, std::move(work)}); }
  void commit() { ++committed; }
  /// Does the work of all but the latest `pendingGroups` committed groups.
  void wait(uint64_t pendingGroups);
  void finish() {
    commit();
    wait(0);
  }
  void clear() { items.clear(); }

private:
  struct Item {
    uint64_t group;
    std::function<void()> work;
  };
  std::deque<Item> items;
  uint64_t committed = 0;
};

/// A copy that reports to an object in memory, and is held back until a thread waits on that.
struct Transfer {
  const std::byte *signal;
  uint32_t bytes;
  std::function<void()> copy;
};

} // namespace heddle::sim
