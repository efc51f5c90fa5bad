// Asynchronous work, which hardware may do at any time between its start and its wait. So that a
// program that depends on the moment is wrong every time, and not by luck:
//
// - the work is held back until the wait;
// - memory that it will write is poisoned at the start;
// - what it reads is read at both ends, and counts as poison where the two differ.
#pragma once

#include "simulator/Memory.h"

#include <deque>

namespace heddle::sim {

constexpr uint32_t chunkBytes = 16;
using Chunk = std::array<std::byte, chunkBytes>;

/// Poisons each chunk of `late` that is not as it was in `early`.
void poisonChanges(std::span<const Chunk> early, std::span<Chunk> late);

/// `cp.async` and AMD's direct loads to LDS. Each lane commits and waits for its own groups.
class AsyncCopies {
public:
  /// Each lane will read its `sizes`, and fill the rest of `bytes`, at most a chunk, with zeros.
  void start(const Warp &warp, LaneMask lanes, const Located &to, const Located &from,
             uint8_t bytes, std::span<const uint32_t> sizes);
  void commit(const Warp &warp, LaneMask lanes);
  /// Lands all but the latest `pendingGroups` committed groups of each lane.
  void wait(const Warp &warp, LaneMask lanes, uint64_t pendingGroups);
  /// A function that lands the lane's copies so far, unless a wait has done so by then.
  std::function<void()> landing(unsigned lane);
  void clear() { copies.clear(); }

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
  void start(std::function<void()> work) { items.emplace_back(openGroup(), std::move(work)); }
  void commit() { ++committed; }
  /// Does the work of all but the latest `pendingGroups` committed groups.
  void wait(uint64_t pendingGroups);
  void finish() {
    commit();
    wait(0);
  }
  void clear() { items.clear(); }
  /// The number of the group that the next commit closes. They count from 1.
  uint64_t openGroup() const { return committed + 1; }
  bool isPending(uint64_t group) const { return group > retired; }

private:
  /// Each with the number of its group.
  std::deque<std::pair<uint64_t, std::function<void()>>> items;
  uint64_t committed = 0, retired = 0;
};

/// Work that is held back until a thread waits on an mbarrier.
struct TensorWork {
  std::function<void(Warp &waiter)> run;
  /// Those that it arrives at, if it is a commit.
  std::vector<std::byte *> mbarriers;
};

/// A copy that is held back until a thread waits on the mbarrier that counts its bytes.
struct Transfer {
  const std::byte *mbarrier;
  uint32_t bytes;
  std::function<void()> copy;
};

} // namespace heddle::sim
