#include "simulator/Async.h"

#include "simulator/Buffer.h"

#include <algorithm>

namespace heddle::sim {

void poisonChanges(std::span<const Chunk> early, std::span<Chunk> late) {
  for (size_t i = 0; i < late.size(); ++i)
    if (std::memcmp(&early[i], &late[i], sizeof(Chunk)) != 0)
      poison(late[i].data(), sizeof(Chunk));
}

/// Nearly every copy is a whole chunk, for which a fixed-size move replaces a library call.
static void copyBytes(std::byte *to, const std::byte *from, size_t bytes) {
  if (bytes == sizeof(Chunk))
    std::memcpy(to, from, sizeof(Chunk));
  else if (bytes != 0)
    std::memcpy(to, from, bytes);
}

static Chunk readChunk(const std::byte *from, size_t bytes) {
  Chunk chunk = {};
  copyBytes(chunk.data(), from, bytes);
  return chunk;
}

void AsyncCopies::start(unsigned lane, std::byte *to, const std::byte *from, uint8_t bytes,
                        uint8_t readBytes) {
  Chunk poisoned;
  poison(poisoned.data(), poisoned.size());
  copyBytes(to, poisoned.data(), bytes);
  copies.push_back({to, from, readChunk(from, readBytes), committed[lane], started++,
                    static_cast<uint8_t>(lane), bytes, readBytes});
}

void AsyncCopies::commit(LaneMask lanes) {
  for (unsigned lane : EachLane(lanes))
    ++committed[lane];
}

template <typename Predicate>
void AsyncCopies::land(Predicate isDue) {
  size_t kept = 0;
  for (const Copy &copy : copies) {
    if (!isDue(copy)) {
      copies[kept++] = copy;
      continue;
    }
    Chunk late = readChunk(copy.from, copy.readBytes);
    poisonChanges({&copy.early, 1}, {&late, 1});
    copyBytes(copy.to, late.data(), copy.bytes);
  }
  copies.resize(kept);
}

void AsyncCopies::wait(LaneMask lanes, uint64_t pendingGroups) {
  land([&](const Copy &copy) {
    return hasLane(lanes, copy.lane) && committed[copy.lane] - copy.group > pendingGroups;
  });
}

std::function<void()> AsyncCopies::landing(unsigned lane) {
  return [this, lane, end = started] {
    land([&](const Copy &copy) { return copy.lane == lane && copy.serial < end; });
  };
}

void AsyncCopies::clear() { copies.clear(); }

void AsyncQueue::wait(uint64_t pendingGroups) {
  while (!items.empty() && committed - items.front().group > pendingGroups) {
    items.front().work();
    items.pop_front();
  }
}

bool OrderedWork::advanceTo(const std::byte *signal, Warp &waiter) {
  auto last = std::ranges::find_if(
      items, [=](const Item &item) { return std::ranges::count(item.signals, signal) != 0; });
  if (last == items.end())
    return false;
  for (ptrdiff_t left = last - items.begin(); left >= 0; --left) {
    items.front().work(waiter);
    items.pop_front();
  }
  return true;
}

} // namespace heddle::sim
