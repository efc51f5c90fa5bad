// The shared memory that a block's matrix products have read, kept as ranges.
//
// Every warp reads all of a large factor, and to record each piece of that in the shadow would cost
// several times the product itself. So a read goes there only when a write comes near it that is
// not already ordered after it.
#pragma once

#include "simulator/checks/Races.h"

namespace heddle::sim::checks {

class OperandReads {
public:
  void add(const EventRef &event, std::span<const std::byte *const> chunks);
  /// Records in `shadow` those that the warp's write may race with.
  void expose(Shadow &shadow, const Clock &clock, const Warp &warp, std::span<const Touch> written);

private:
  struct Read {
    const std::byte *first;
    const std::byte *last;
    EventRef event;
    std::vector<const std::byte *> chunks;
  };
  std::vector<Read> reads;
};

} // namespace heddle::sim::checks
