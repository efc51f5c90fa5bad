// L2 and DRAM, which serve all the multiprocessors. Only one of those is replayed, so each of its
// requests stands for as many as there are that do the same.
#pragma once

#include "simulator/timing/Replay.h"

namespace heddle::sim::timing {

/// A unit that does one thing at a time, in the order in which it is asked.
struct Queue {
  double freeAt = 0;

  /// When the work is done.
  double take(double now, double cycles) { return freeAt = std::max(freeAt, now) + cycles; }
};

class CommonMemory {
public:
  explicit CommonMemory(const Machine &machine);

  struct Request {
    const Event &event;
    Access::Kind kind;
    const Sharing &sharing;
    double copies;
    bool isInFirstWave;
  };

  /// When its bytes have had their turn.
  double take(const Request &request, double now, Totals &totals);
  /// When the last byte of a load is back, if the queues on its way let it pass at `passedAt`.
  double arrivalOf(const Request &request, double issuedAt, double passedAt) const;
  double idleAt() const {
    return std::max({l2.freeAt, l2Writes.freeAt, dram.freeAt, hottestSlice.freeAt});
  }

private:
  struct CommonQueue {
    /// Other multiprocessors drift ahead and behind, so it can have done some of the work already.
    double take(double now, double cycles, double drift);
    /// From 0 to 1: how much longer than when idle a request takes, though no queue has built up.
    double congestion() const { return std::min(recentlyBusy * recentlyBusy, 1.0); }

    double freeAt = 0, recentlyBusy = 0, lastAt = 0;
  };

  double takeDram(const Request &request, double now, Totals &totals);

  const Gpu &gpu;
  double evictions, l2BytesPerCycle, l2WritesPerCycle, dramBytesPerCycle;
  /// Reads go before writes, so they have a queue of their own beside that of both.
  CommonQueue l2, dram, dramReads;
  Queue l2Writes, hottestSlice;
};

} // namespace heddle::sim::timing
