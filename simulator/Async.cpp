#include "simulator/Async.h"

#include "simulator/Warp.h"
#include "simulator/checks/Checker.h"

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

void AsyncCopies::start(const Warp &warp, LaneMask lanes, const Located &to, const Located &from,
                        uint8_t bytes, std::span<const uint32_t> sizes) {
  assert(bytes <= sizeof(Chunk) && "the loaders refuse larger copies");
  if (checks::Checker *checker = warp.checker())
    checker->startCopy(warp, to, from, bytes, sizes);
  Chunk poisoned;
  poison(poisoned.data(), poisoned.size());
  for (uint8_t lane : EachLane(lanes)) {
    uint8_t size = sizes[lane];
    const std::byte *source = size != 0 ? from.pointers[lane] : nullptr;
    copyBytes(to.pointers[lane], poisoned.data(), bytes);
    copies.push_back({to.pointers[lane], source, readChunk(source, size), committed[lane],
                      started++, lane, bytes, size});
  }
}

void AsyncCopies::commit(const Warp &warp, LaneMask lanes) {
  for (unsigned lane : EachLane(lanes))
    ++committed[lane];
  if (checks::Checker *checker = warp.checker())
    checker->order.commit(warp, checks::Queue::Copies, lanes);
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

void AsyncCopies::wait(const Warp &warp, LaneMask lanes, uint64_t pendingGroups) {
  land([&](const Copy &copy) {
    return hasLane(lanes, copy.lane) && committed[copy.lane] - copy.group > pendingGroups;
  });
  if (checks::Checker *checker = warp.checker())
    checker->order.wait(warp, checks::Queue::Copies, lanes, pendingGroups);
}

std::function<void()> AsyncCopies::landing(unsigned lane) {
  return [this, lane, end = started] {
    land([&](const Copy &copy) { return copy.lane == lane && copy.serial < end; });
  };
}

void AsyncQueue::wait(uint64_t pendingGroups) {
  if (committed - retired > pendingGroups)
    retired = committed - pendingGroups;
  for (; !items.empty() && !isPending(items.front().first); items.pop_front())
    items.front().second();
}

} // namespace heddle::sim
