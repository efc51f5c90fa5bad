// Compares each access to tensor memory with the earlier ones, by the ISA's rules for `tcgen05`.
//
// Of two that conflict, the earlier must be known to be over, or else both must be the tensor
// core's work and be issued in order. Between threads, each also needs a fence on its side.
#pragma once

#include "simulator/checks/Order.h"
#include "simulator/checks/TensorAccess.h"

#include <bitset>

namespace heddle::sim::checks {

class TensorHazards {
public:
  TensorHazards(const Cluster &cluster, Order &order, Warnings &warnings)
      : cluster(cluster), order(order), warnings(warnings) {}

  /// The block holds some columns, and asks for more. So may the others on its multiprocessor.
  void request(const Warp &warp, uint32_t held, uint32_t wanted) const;
  void allocate(const TensorArea &area);
  /// Returns the event that is its end.
  EventRef access(const Warp &warp, unsigned lane, const TensorAccess &access);
  void wait(const Warp &warp, TensorAccess::Op op);
  void fenceBefore(const Warp &warp);
  void fenceAfter(const Warp &warp);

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
  /// Where two uses meet.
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
  /// By seat.
  std::map<unsigned, Fences> fences;
};

} // namespace heddle::sim::checks
