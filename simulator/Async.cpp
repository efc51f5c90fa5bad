#include "simulator/Async.h"

#include "simulator/Buffer.h"

namespace heddle::sim {

/// Nearly every copy has this size, for which a fixed-size move replaces a library call.
constexpr uint8_t commonBytes = 16;

void AsyncCopies::start(unsigned lane, std::byte *to, const std::byte *from, uint8_t bytes,
                        uint8_t readBytes) {
  if (bytes == commonBytes)
    poison(to, commonBytes);
  else
    poison(to, bytes);
  copies.push_back({to, from, committed[lane], static_cast<uint8_t>(lane), bytes, readBytes});
}

void AsyncCopies::commit(LaneMask lanes) {
  for (unsigned lane : EachLane(lanes))
    ++committed[lane];
}

void AsyncCopies::wait(LaneMask lanes, uint64_t pendingGroups) {
  size_t kept = 0;
  for (const Copy &copy : copies) {
    if (!hasLane(lanes, copy.lane) || committed[copy.lane] - copy.group <= pendingGroups) {
      copies[kept++] = copy;
    } else if (copy.readBytes == commonBytes) {
      std::memcpy(copy.to, copy.from, commonBytes);
    } else {
      std::memset(copy.to, 0, copy.bytes);
      if (copy.readBytes != 0)
        std::memcpy(copy.to, copy.from, copy.readBytes);
    }
  }
  copies.resize(kept);
}

void AsyncCopies::clear() { copies.clear(); }

void AsyncQueue::wait(uint64_t pendingGroups) {
  while (!items.empty() && committed - items.front().group > pendingGroups) {
    items.front().work();
    items.pop_front();
  }
}

} // namespace heddle::sim
