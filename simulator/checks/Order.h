// Follows the synchronisation of one cluster, and keeps each warp's clock.
//
// The lanes of a warp share a clock. Its entry for the warp itself says how far they know of one
// another's accesses, and so lags behind the warp's own time until they synchronise.
#pragma once

#include "simulator/Warp.h"
#include "simulator/checks/Clock.h"
#include "simulator/checks/Reports.h"

namespace heddle::sim::checks {

/// Releases that have been left somewhere for others to acquire.
struct Released {
  History::Node toDevice = 0;
  History::Node toCluster = 0;
};

/// What the blocks of a launch learn from one another.
struct GridOrder {
  struct Flag {
    Released released;
    /// The one that `released.toCluster` is for.
    uint64_t cluster = 0;
  };
  History history;
  std::unordered_map<const std::byte *, Flag> flags;
};

/// The kinds of background work that a thread commits in groups.
enum class Queue : uint8_t { Copies, Mmas, TmaReads, TmaWrites, TensorLoads, TensorStores };

class Order {
public:
  Order(const Cluster &cluster, GridOrder &grid);

  const Clock &clockOf(const Warp &warp) const { return warps[warp.id].clock; }
  /// An access by the instruction that the warp is executing.
  EventRef begin(const Warp &warp, Access::Kind kind, Engine engine = Engine::Thread,
                 Scope scope = Scope::None) const;
  bool hasAcquired(const Warp &warp, const Event &event) const;
  /// Whether the event has been executed by now, seen or not.
  bool follows(const Warp &warp, const Event &event) const;
  bool hasExecuted(const Clock &clock, const Event &event) const;
  /// Returns the warp's time, and moves it on.
  uint32_t tick(const Warp &warp) { return stateOf(warp).now++; }

  // Barriers.

  void synchronizeLanes(const Warp &warp) { stateOf(warp).clock.times.raise(warp.id, tick(warp)); }
  void arrive(const Warp &warp, const Arrival &arrival);
  void completeBarrier(unsigned rank, uint32_t number, std::span<Warp *const> waiters);
  void arriveAtCluster(const Warp &warp, bool releases) {
    releaseInto(warp, clusterGathering, releases);
  }
  void completeClusterBarrier();
  void passClusterBarrier(const Warp &warp);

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

  // Mbarriers, by their place in shared memory.

  void initialize(const std::byte *mbarrier);
  void arrive(const Warp &warp, unsigned lane, const std::byte *mbarrier, bool releases);
  /// The event is over when the mbarrier's current phase is.
  void track(const Warp &warp, unsigned lane, const std::byte *mbarrier, const EventRef &event);
  /// So are the lane's `cp.async`s so far. A wait for their group no longer covers them.
  void trackCopies(const Warp &warp, unsigned lane, const std::byte *mbarrier);
  /// An arrival or a copy must be ordered after the previous phase, or it may count towards that.
  void requireEndOfPhase(const Warp &warp, unsigned lane, const std::byte *mbarrier,
                         const char *what);
  /// `early` if a copy whose bytes the mbarrier counts has not landed yet.
  void endPhase(const Warp &warp, unsigned lane, const std::byte *mbarrier, bool early);
  void passPhase(const Warp &warp, unsigned lane, const std::byte *mbarrier, bool acquires);

  // The tensor core, which does a thread's work in order.

  /// An arrival that comes once the thread's work so far is over.
  struct Commit {
    Step step;
    Clock clock;
  };
  EventRef issue(const Warp &warp, unsigned lane, Access::Kind kind, Scope scope = Scope::None);
  Commit startCommit(const Warp &warp, unsigned lane);
  void arrive(const Commit &commit, const std::byte *mbarrier);

  // The life of a block.

  /// The event touches the shared memory of that block, which must be running.
  void visit(const Warp &warp, unsigned lane, unsigned rank, const EventRef &event);
  /// The warp is its block's last to exit.
  void finish(const Warp &warp);

private:
  struct Background {
    EventRef event;
    LaneMask lanes;
    uint64_t commits = 0;
  };
  struct WarpState {
    uint32_t now = 1;
    Clock clock;
    /// What its last fence released, for relaxed writes to pass on.
    Released fenced;
    Clock atFence;
    /// What relaxed reads have seen, for its next fence to acquire.
    Released observed;
    std::array<std::vector<Background>, 6> queues;
    /// By lane: the agent of its work on the tensor core, and that agent's time.
    std::map<unsigned, std::pair<uint32_t, uint32_t>> issued;
  };
  struct Barrier {
    Clock clock;
    /// The arrivals so far, and those that completed the barrier's previous use.
    std::vector<Event> arrivals;
    std::vector<Event> previous;
    uint32_t threads = 0;
  };
  struct MbarrierState {
    uint32_t agent = 0;
    /// Phases are numbered on from one initialisation to the next.
    uint32_t firstPhase = 0;
    uint32_t phase = 0;
    Clock gathering;
    Clock completed;
    std::vector<Background> copies;
    Step lastArrival;
    /// The arrivals so far, and all that the last phase took.
    std::vector<EventRef> arrivals;
    std::vector<EventRef> previous;
    /// The waits that have passed since the last phase ended, by `Warp::id`.
    std::map<unsigned, Step> waits;
  };

  /// The cluster's barrier is the agent after the warps, and the others come after it.
  uint32_t clusterAgent() const { return warps.size(); }
  uint32_t addAgent() { return clusterAgent() + ++laterAgents; }
  void requireEndOfPhase(const Clock &clock, const std::byte *mbarrier,
                         const std::function<Party()> &party);
  WarpState &stateOf(const Warp &warp) { return warps[warp.id]; }
  std::vector<Background> &queueOf(const Warp &warp, Queue queue) {
    return stateOf(warp).queues[static_cast<size_t>(queue)];
  }
  /// Unless it `releases`, the warp passes on only what its last fence released.
  void releaseInto(const Warp &warp, Clock &clock, bool releases = true);
  /// All that the warp knows of, its own accesses so far included. Moves its time on.
  Times snapshot(const Warp &warp);
  History::Node release(const Warp &warp);

  const Cluster &cluster;
  GridOrder &grid;
  std::vector<WarpState> warps;
  uint32_t laterAgents = 0;
  /// By the block's rank and the barrier's number.
  std::map<std::pair<unsigned, uint32_t>, Barrier> barriers;
  Clock clusterGathering;
  Clock clusterCompleted;
  /// The last access to each block's shared memory that may outlast it, by rank and agent.
  std::map<std::pair<unsigned, unsigned>, Step> visits;
  std::map<const std::byte *, MbarrierState> mbarriers;
};

} // namespace heddle::sim::checks
