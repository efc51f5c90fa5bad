// Follows the synchronisation of one block, and keeps each warp's clock.
//
// The lanes of a warp share a clock. Its entry for the warp itself says how far they know of one
// another's accesses, and so lags behind the warp's own time until they synchronise.
#pragma once

#include "simulator/checks/Clock.h"

#include <map>

namespace heddle::sim {
class Block;
struct Arrival;
} // namespace heddle::sim

namespace heddle::sim::checks {

/// Releases that have been left somewhere for others to acquire.
struct Released {
  History::Node toDevice = 0;
  History::Node toBlock = 0;
};

/// What the blocks of a launch learn from one another.
struct GridOrder {
  struct Flag {
    Released released;
    /// The one that `released.toBlock` is for.
    uint64_t block = 0;
  };
  History history;
  std::unordered_map<const std::byte *, Flag> flags;
};

/// The kinds of background work that a thread commits in groups.
enum class Queue : uint8_t { Copies, Products, BulkReads, BulkWrites };

class Order {
public:
  Order(const Block &block, GridOrder &grid);

  const Clock &clockOf(const Warp &warp) const;
  /// An access by the instruction that the warp is executing.
  EventRef begin(const Warp &warp, Access::Kind kind, Engine engine = Engine::Thread,
                 Scope scope = Scope::None) const;
  bool hasAcquired(const Warp &warp, const Event &event) const;

  // Barriers.

  void synchronizeLanes(const Warp &warp);
  void arrive(const Warp &warp, const Arrival &arrival);
  void completeBarrier(uint32_t barrier, std::span<Warp *const> waiters);

  // Atomics, flags and fences.

  void observe(const Warp &warp, const Located &located, LaneMask lanes, Semantics semantics);
  /// An update in place `continues` what earlier writes released; a store replaces it.
  void publish(const Warp &warp, const Located &located, LaneMask lanes, Semantics semantics,
               bool continues);
  void fence(const Warp &warp, Semantics semantics);
  void fenceProxy(const Warp &warp, bool shared, bool global);

  // Work in groups.

  void enqueue(const Warp &warp, Queue queue, LaneMask lanes, const EventRef &event);
  void commit(const Warp &warp, Queue queue, LaneMask lanes);
  void wait(const Warp &warp, Queue queue, LaneMask lanes, uint64_t pendingGroups);

  // Memory barriers, by their place in shared memory.

  void initialize(const std::byte *barrier);
  void arrive(const Warp &warp, unsigned lane, const std::byte *barrier, bool releases);
  /// The event is over when the barrier's current phase is.
  void signal(const std::byte *barrier, unsigned lane, const EventRef &event);
  /// `early` if a copy that signals the barrier has not been counted.
  void endPhase(const Warp &warp, unsigned lane, const std::byte *barrier, bool early);
  void passPhase(const Warp &warp, const std::byte *barrier, bool acquires);

  /// The warp is the block's last to exit.
  void finish(const Warp &warp) const;

private:
  struct Background {
    EventRef event;
    LaneMask lanes;
    uint64_t commits = 0;
  };
  struct WarpState {
    uint32_t now = 1;
    Clock clock;
    /// By its last fence, for relaxed writes to pass on.
    Released fenced;
    /// By relaxed reads, for its next fence to acquire.
    Released observed;
    std::array<std::vector<Background>, 4> queues;
  };
  struct Barrier {
    Clock clock;
    const Instruction *first = nullptr;
    uint32_t firstWarp = 0;
    uint32_t threads = 0;
  };
  struct PhasedBarrier {
    uint32_t agent = 0;
    /// Phases are numbered on from one initialisation to the next.
    uint32_t firstPhase = 0;
    uint32_t phase = 0;
    Clock gathering;
    Clock completed;
    std::vector<Background> copies;
    EventRef lastArrival;
    unsigned lastLane = 0;
  };

  void releaseInto(const Warp &warp, Clock &clock);
  History::Node release(const Warp &warp);

  const Block &block;
  GridOrder &grid;
  std::vector<WarpState> warps;
  std::map<uint32_t, Barrier> barriers;
  std::map<const std::byte *, PhasedBarrier> phasedBarriers;
};

} // namespace heddle::sim::checks
