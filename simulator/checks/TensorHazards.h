// Compares each access to tensor memory with the earlier ones, by the ISA's rules for `tcgen05`.
//
// Of two that conflict, the earlier must be known to be over, or else both must be the tensor
// core's work and be issued in order. Between threads, each also needs a fence on its side.
#pragma once

#include "simulator/TensorMemory.h"
#include "simulator/checks/Order.h"

#include <bitset>

namespace heddle::sim::checks {

/// What one execution of a `tcgen05` instruction touches.
struct TensorAccess {
  /// A warp waits for the first two by itself. The next three are the tensor core's work.
  enum Op : uint8_t { Load, Store, Mma, Copy, Shift, Free };

  Op op = Load;
  std::vector<TensorArea> reads;
  std::vector<TensorArea> writes;
  /// The chunks of each operand in shared memory.
  std::vector<std::vector<const std::byte *>> operands;
  /// Whether what it writes depends on what was there.
  bool updates = false;
  /// For an MMA: the address and the shape of its accumulator.
  std::array<uint32_t, 3> accumulator = {};
};

class TensorHazards {
public:
  TensorHazards(const Cluster &cluster, Order &order, Warnings &warnings)
      : cluster(cluster), order(order), warnings(warnings) {}

  /// The block already has `held` columns. So may the others on its multiprocessor.
  void allocate(const Warp &warp, const TensorArea &area, uint32_t held);
  /// Returns the event that stands for its completion.
  EventRef access(const Warp &warp, unsigned lane, const TensorAccess &access);
  void wait(const Warp &warp, TensorAccess::Op op);
  void fenceBefore(const Warp &warp) { fences[warp.id].before.push_back(order.tick(warp)); }
  void fenceAfter(const Warp &warp) { fences[warp.id].after = order.clockOf(warp); }

private:
  using Columns = std::bitset<TensorMemory::columns>;

  struct Use {
    TensorAccess::Op op = TensorAccess::Load;
    bool writes = false;
    unsigned lane = 0;
    std::array<uint32_t, 3> accumulator = {};
    EventRef issue;
    EventRef end;

    bool isTensorCores() const { return end->engine == Engine::TensorCore; }
    Party party() const;
  };
  struct Record {
    Columns columns;
    Use use;
  };
  struct Fences {
    /// The warp's time at each fence before a synchronisation.
    std::vector<uint32_t> before;
    /// What it knew at its last fence after one.
    Clock after;
  };
  /// Where two uses overlap.
  struct Place {
    unsigned rank;
    unsigned band;
    Columns columns;
  };

  static Columns columnsOf(const TensorArea &area);
  static bool arePipelined(const Use &earlier, const Use &later);
  std::vector<Record> &recordsOf(unsigned rank, unsigned band);
  void visit(const Warp &warp, const Use &use, const TensorArea &area);
  void compare(const Warp &warp, const Use &earlier, const Use &later, const Place &place);
  /// Empty if both fences stand between the event and what the warp does now.
  std::string_view findMissingFence(const Warp &warp, const Event &event);

  const Cluster &cluster;
  Order &order;
  Warnings &warnings;
  /// By rank and band.
  std::vector<std::vector<Record>> records;
  /// By `Warp::id`.
  std::map<unsigned, Fences> fences;
};

} // namespace heddle::sim::checks
