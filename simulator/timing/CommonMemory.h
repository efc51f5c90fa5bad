// L2 and DRAM, which serve all the multiprocessors. Only one of those is replayed, so each of its
// requests stands for as many as there are that do the same.
#pragma once

#include "simulator/timing/Replay.h"

#include <cmath>

namespace heddle::sim::timing {

/// A unit that does one thing at a time, in the order in which it is asked.
struct Queue {
  double freeAt = 0;

  /// When the work is done.
  double take(double now, double cycles) { return freeAt = std::max(freeAt, now) + cycles; }
};

class CommonMemory {
public:
  explicit CommonMemory(const Machine &machine)
      : gpu(machine.gpu), evictions(machine.evictions),
        l2BytesPerCycle(gpu.l2Gbs * 1e3 / machine.clockMhz),
        l2WritesPerCycle(gpu.l2WriteGbs * 1e3 / machine.clockMhz),
        dramBytesPerCycle(gpu.dramGbs * 1e3 / machine.clockMhz) {}

  struct Request {
    const Event &event;
    Access::Kind kind;
    const Sharing &sharing;
    double copies;
    bool isInFirstWave;
  };

  /// When its bytes have had their turn.
  double take(const Request &request, double now, Totals &totals) {
    const Event &event = request.event;
    // A write takes as much of L2 from reads as two of those, and has a limit of its own.
    double bytes = event.sectors * sectorBytes * (request.kind == Access::Load ? 1 : 2);
    double cycles =
        std::max(bytes, event.requests * gpu.requestBytes) * request.copies / l2BytesPerCycle;
    double done = l2.take(now, cycles, gpu.driftCycles);
    if (request.kind != Access::Load) {
      double writing = event.sectors * sectorBytes * request.copies / l2WritesPerCycle;
      done = std::max(done, l2Writes.take(now, writing));
    }
    // A small array lies in few slices, each of which reads two sectors in a cycle. L1 spares them.
    if (request.kind != Access::Store && !event.usesL1) {
      double own = request.kind == Access::Atomic
                       ? event.sectors * gpu.atomicCycles
                       : std::max<double>(event.requests, event.sectors / 2.0);
      double inTurn = own * request.copies / request.sharing.slices;
      done = std::max(done, hottestSlice.take(now, inTurn));
      cycles = std::max(cycles, inTurn);
    }
    totals.busy[L2] += cycles;
    return event.newSectors == 0 ? done : std::max(done, takeDram(request, now, totals));
  }

  /// When the last byte of a load is back, if the queues on its way let it pass at `passedAt`.
  double arrivalOf(const Request &request, double issuedAt, double passedAt) const {
    const Sharing &sharing = request.sharing;
    double late = request.isInFirstWave ? sharing.lateAtFirst : sharing.lateAfterwards;
    late = request.event.newSectors != 0 ? late : 0;
    double fromDram = gpu.dramLatency - gpu.l2Latency + gpu.dramLoadLatency * dram.congestion();
    // L2 has so many slices that requests wait only when it is nearly full.
    double fromL2 = gpu.l2Latency + gpu.l2LoadLatency * std::pow(l2.congestion(), 3);
    // The slowest sector is seldom the last to be asked for, so a long queue hides it.
    return std::max(passedAt, issuedAt + late * gpu.dramSpread) + fromL2 + late * fromDram;
  }

  double idleAt() const {
    return std::max({l2.freeAt, l2Writes.freeAt, dram.freeAt, hottestSlice.freeAt});
  }

private:
  struct CommonQueue {
    /// Other multiprocessors drift ahead and behind, so it can have done some of the work already.
    double take(double now, double cycles, double drift) {
      constexpr double recentCycles = 6000;
      recentlyBusy /= 1 + std::max(now - lastAt, 0.0) / recentCycles;
      recentlyBusy += cycles / recentCycles;
      lastAt = now;
      return freeAt = std::max(freeAt, now - drift) + cycles;
    }

    /// From 0 to 1: how much longer than when idle a request takes, though no queue has built up.
    double congestion() const { return std::min(recentlyBusy * recentlyBusy, 1.0); }

    double freeAt = 0, recentlyBusy = 0, lastAt = 0;
  };

  double takeDram(const Request &request, double now, Totals &totals) {
    const Event &event = request.event;
    double share = request.copies * request.sharing.fetched;
    double bytes = event.newSectors * sectorBytes * share;
    double written = bytes * (request.kind == Access::Load ? evictions : 1);
    double cycles = written / dramBytesPerCycle, done = 0;
    totals.dramBytes += written;
    if (request.kind != Access::Store) {
      double pages = event.newPages * request.sharing.ownPages * share;
      double reading = std::max(bytes, pages * gpu.dramRequestBytes) / dramBytesPerCycle;
      done = dramReads.take(now, reading, gpu.driftCycles);
      cycles += reading;
      totals.dramBytes += bytes;
    }
    totals.busy[Dram] += cycles;
    // L2 holds writes back, up to a quarter of its size.
    double lag = gpu.l2Mib * (1 << 18) / dramBytesPerCycle;
    return std::max(done, dram.take(now, cycles, gpu.driftCycles) - lag);
  }

  const Gpu &gpu;
  double evictions, l2BytesPerCycle, l2WritesPerCycle, dramBytesPerCycle;
  /// Reads go before writes, so they have a queue of their own beside that of both.
  CommonQueue l2, dram, dramReads;
  Queue l2Writes, hottestSlice;
};

} // namespace heddle::sim::timing
