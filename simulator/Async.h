// Asynchronous work, which hardware may do at any time between its start and its wait. So that a
// program that depends on the moment is wrong every time, and not by luck:
//
// - the work is held back until the wait;
// - memory that it will write is poisoned at the start;
// - what it reads is read at both ends, and counts as poison where the two differ.
#pragma once

#include "simulator/Lanes.h"

#include <cstddef>
#include <deque>
#include <functional>
#include <span>
#include <vector>

namespace heddle::sim {

class Warp;

using Chunk = std::array<std::byte, 16>;

/// Poisons each chunk of `late` that is not as it was in `early`.
void poisonChanges(std::span<const Chunk> early, std::span<Chunk> late);

/// Small copies, which each lane groups and waits for by itself.
class AsyncCopies {
public:
  /// Will read `readBytes`, and fill the rest of `bytes`, at most a chunk, with zeros.
  void start(unsigned lane, std::byte *to, const std::byte *from, uint8_t bytes, uint8_t readBytes);
  void commit(LaneMask lanes);
  /// Lands all but the latest `pendingGroups` committed groups of each lane.
  void wait(LaneMask lanes, uint64_t pendingGroups);
  /// What lands the copies that the lane has started so far, if no wait has by then.
  std::function<void()> landing(unsigned lane);
  void clear();

private:
  struct Copy {
    std::byte *to;
    const std::byte *from;
    Chunk early;
    uint32_t group;
    uint32_t serial;
    uint8_t lane;
    uint8_t bytes;
    uint8_t readBytes;
  };
  template <typename Predicate>
  void land(Predicate isDue);

  std::vector<Copy> copies;
  uint32_t started = 0;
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

/// Work that is done in the order of its start, once a thread waits on an object in memory that it
/// or later work signals.
class OrderedWork {
public:
  using Work = std::function<void(Warp &waiter)>;

  void start(Work work, std::vector<std::byte *> signals = {}) {
    items.push_back({std::move(work), std::move(signals)});
  }
  /// Does all up to the first that signals the object. False if none does.
  bool advanceTo(const std::byte *signal, Warp &waiter);
  void clear() { items.clear(); }

private:
  struct Item {
    Work work;
    std::vector<std::byte *> signals;
  };
  std::deque<Item> items;
};

/// A copy that reports to an object in memory, and is held back until a thread waits on that.
struct Transfer {
  const std::byte *signal;
  uint32_t bytes;
  std::function<void()> copy;
};

} // namespace heddle::sim
