// The `mbarrier` object: a phase ends when its arrivals and its bytes have all come.
#pragma once

#include "simulator/Memory.h"

namespace heddle::sim::ptx {

/// One lane's access to an mbarrier in shared memory. Misuse is a fault.
class Mbarrier {
public:
  Mbarrier(Warp &warp, unsigned lane, uint64_t address, Space space);
  /// One that an earlier access has found.
  Mbarrier(Warp &warp, unsigned lane, std::byte *object) : warp(warp), lane(lane), object(object) {}

  std::byte *place() const { return object; }
  void initialize(uint32_t arrivals);
  void invalidate();
  /// `drops` also lowers what later phases expect. Returns a token for `hasEnded`.
  uint64_t arrive(uint32_t arrivals, bool drops, bool releases);
  /// The same for arrivals of which the checker has been told.
  uint64_t count(uint32_t arrivals, bool drops);
  /// Negative for bytes that have come.
  void expectBytes(int64_t bytes);
  /// Holds `copy` back until a thread would otherwise wait on this mbarrier, then counts its bytes.
  void awaitCopy(uint32_t bytes, std::function<void()> copy);
  /// Whether the phase with that parity, the low bit of a token, is over.
  bool hasEnded(uint64_t parity, bool acquires);

private:
  struct State {
    uint64_t phase : 1;
    uint64_t expectedArrivals : 20;
    uint64_t pendingArrivals : 20;
    int64_t pendingBytes : 21;
    uint64_t mark : 2;
  };

  State read() const;
  void update(State state);
  /// Faults unless it is in the warp's own block. Only arrivals and bytes may come from another.
  void requireOwn() const;
  /// Initialising is a plain store, which must be ordered with every other use.
  void checkAccess(Access::Kind kind) const;
  /// Has the tensor cores work up to their first commit to this mbarrier. False if there is none.
  bool runToCommit() const;
  /// Lands the commits that nobody has waited for, since they are for this use of the memory.
  void prepareOverwrite() const;

  Warp &warp;
  unsigned lane;
  std::byte *object;
};

/// The mbarrier that counts a copy to the block of that rank. With `.cta_group::2` it is in the
/// same half of that block's pair as `mbarrier` is.
constexpr uint32_t mbarrierOfCopy(uint32_t mbarrier, unsigned rank, bool pairs) {
  return addressInBlock(mbarrier, pairs ? (rank & ~1U) | (rankOf(mbarrier) & 1) : rank);
}

} // namespace heddle::sim::ptx
