// The part of race checking that keeps the operand reads of MMAs out of the shadow.
#include "simulator/checks/Races.h"

#include <algorithm>

namespace heddle::sim::checks {

void OperandReads::add(const EventRef &event, std::span<const std::byte *const> chunks) {
  // A loop reads the same stages again and again, and the later read stands for the earlier.
  auto [first, last] = std::ranges::minmax(chunks);
  for (Read &read : reads) {
    if (read.first == first && read.event->agent == event->agent &&
        std::ranges::equal(read.chunks, chunks)) {
      read.event = event;
      return;
    }
  }
  reads.push_back({first, last, event, {chunks.begin(), chunks.end()}});
}

void OperandReads::expose(Shadow &shadow, const Clock &clock, const Warp &warp,
                          std::span<const Touch> written) {
  if (reads.empty())
    return;
  uintptr_t begin = UINTPTR_MAX;
  uintptr_t end = 0;
  for (const Touch &touch : written) {
    if (touch.shared) {
      begin = std::min(begin, reinterpret_cast<uintptr_t>(touch.pointer));
      end = std::max(end, reinterpret_cast<uintptr_t>(touch.pointer) + touch.bytes);
    }
  }
  std::erase_if(reads, [&](const Read &read) {
    if (end <= reinterpret_cast<uintptr_t>(read.first) ||
        begin >= reinterpret_cast<uintptr_t>(read.last) + sharedGranuleBytes)
      return false;
    const Event &event = *read.event;
    if (event.pending == 0 && (event.agent == warp.id || clock.times.covers(event)))
      return false;
    for (const std::byte *chunk : read.chunks)
      shadow.prepend(*shadow.sharedAt(reinterpret_cast<uintptr_t>(chunk)).list, read.event,
                     {warp.allLanes(), byteRange(0, sharedGranuleBytes)}, /*shared=*/true);
    return true;
  });
}

} // namespace heddle::sim::checks
