// Compares each access with the earlier ones to the same bytes.
#pragma once

#include "simulator/checks/Shadow.h"
#include "simulator/checks/TensorMaps.h"

namespace heddle::sim::checks {

/// What the blocks of a checked launch have in common. They all run on one thread of the host.
struct GridChecks {
  Warnings warnings;
  GridOrder order;
  Shadow shadow;
  TensorMaps::Writes tensorMaps;
  /// Whether a store's address comes from memory.
  std::unordered_map<const Instruction *, bool> indirectStores;
  /// The words of shared memory in which `tcgen05.alloc` has left an address.
  std::set<const std::byte *> allocationWords;
};

/// The bytes that some lanes of an event touch.
struct Touch {
  LaneMask lanes = 0;
  const std::byte *pointer = nullptr;
  uint32_t bytes = 0;
  bool shared = false;
  /// Of a plain store that is yet to be made: `bytes` for each lane of the warp.
  const std::byte *values = nullptr;
  /// See `Piece::source`.
  uint16_t source = 0;
};

/// Faults on a race, or leaves a warning, and records the access for those that follow.
void checkAccess(GridChecks &grid, const Order &order, const Warp &warp, const EventRef &event,
                 std::span<const Touch> touches);

/// The same for a read of whole granules of shared memory by those lanes, but records nothing.
void checkOperand(GridChecks &grid, const Order &order, const Warp &warp, LaneMask lanes,
                  const EventRef &event, std::span<const std::byte *const> chunks);

/// The shared memory that a block's MMAs have read, kept as ranges. Every warp reads all of a large
/// operand, and to record each piece of that in the shadow would cost several times the MMA itself.
/// So a read goes there only when a write overlaps its range and is not ordered after it.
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
