// The rates and sizes of one GPU. They are data: see gpus/, and docs/timing.md for their sources.
#pragma once

#include <string>
#include <vector>

namespace heddle::sim::timing {

/// Latencies and intervals are in cycles. A rate is for one multiprocessor unless it is in GB/s.
struct Gpu {
  std::string name;
  std::string target;

  double multiprocessors = 0;
  double maxWarps = 0;
  double maxBlocks = 0;
  /// Shared memory and L1 divide `l1Kib`, and shared memory takes at most `sharedKib`.
  double l1Kib = 0;
  double sharedKib = 0;
  /// What L2 holds of data that every multiprocessor reads.
  double l2Mib = 0;
  /// What a timer leaves in L2 to be written back, when it writes an array to empty it.
  double dirtyMib = 0;

  double clockMhz = 0;
  /// The part of the clock that the power limit takes for each unit of power beyond
  /// `throttleOnset`, where busy tensor cores draw 1. A launch of `throttleUs` loses half of that.
  double throttle = 0;
  double throttleOnset = 0;
  double throttleUs = 0;
  /// What the schedulers, L2 and DRAM draw when they are fully busy.
  double issuePower = 0;
  double l2Power = 0;
  double dramPower = 0;

  /// What a pair of events measures around an empty kernel, and what each further kernel adds.
  double launchUs = 0;
  double nextLaunchUs = 0;
  /// From a block's end to the first instruction of the next, and the least between two starts.
  double blockLatency = 0;
  double blockInterval = 0;
  /// The last blocks go to the multiprocessors that happen to end first. The busiest gets this
  /// many standard deviations more than its share.
  double bunching = 0;
  /// For each instruction, the first time that a multiprocessor runs it.
  double fetchCycles = 0;

  /// Between two instructions of one scheduler.
  double floatInterval = 0;
  double integerInterval = 0;
  double specialInterval = 0;
  double doubleInterval = 0;
  double memoryInterval = 0;
  double arithmeticLatency = 0;
  double specialLatency = 0;
  double branchLatency = 0;
  double barrierLatency = 0;
  double mbarrierLatency = 0;
  double fenceLatency = 0;
  /// How long a warp stalls for each load or store of a spilled register, on average.
  double spillLatency = 0;

  /// For 16-bit operands. Others go by their width.
  double mmaFlops = 0;
  double wgmmaFlops = 0;
  double doubleMmaFlops = 0;
  double mmaLatency = 0;
  double wgmmaLatency = 0;
  double wgmmaInterval = 0;
  /// How many of them a scheduler holds that have not ended. A further one stalls its warp.
  double wgmmaQueue = 0;
  /// The part of its time for which a `wgmma` keeps other instructions from the registers.
  double wgmmaIssue = 0;

  /// These are 0 without tensor memory. An instruction takes as long for any type as for 16 bits.
  double tcgen05Flops = 0;
  /// From the end of the tensor core's work until a commit arrives.
  double tcgen05Latency = 0;
  double tcgen05Interval = 0;
  /// How many a multiprocessor holds that have not ended. A further one stalls its warp.
  double tcgen05Queue = 0;
  /// Out of tensor memory and into it, for all four quarters together.
  double tensorLoadBytes = 0;
  double tensorStoreBytes = 0;
  /// From shared memory, by `tcgen05.cp`.
  double tensorCopyBytes = 0;
  double tensorLatency = 0;

  double sharedLatency = 0;
  /// What L1 takes for each line of 128 bytes that an instruction touches.
  double lineCycles = 0;
  /// The least that shared memory or L1 takes for an instruction.
  double accessCycles = 0;
  /// What shared memory takes for each 128 bytes that threads bring from L2.
  double fillCycles = 0;
  double l2Latency = 0;
  double dramLatency = 0;
  /// How much later than that the slowest sector of an access comes.
  double dramSpread = 0;
  /// What each adds to its latency when it is fully busy.
  double l2LoadLatency = 0;
  double dramLoadLatency = 0;
  /// What `cp.async` and TMA add to the latency of a load.
  double copyLatency = 0;
  double tmaLatency = 0;
  double tmaInterval = 0;
  /// The part of TMA's writes to shared memory that take no time from its readers.
  double tmaOverlap = 0;
  /// Between a multiprocessor and L2.
  double loadBytes = 0;
  double storeBytes = 0;
  /// A request for a part of a line costs L2 at least as much as this many bytes.
  double requestBytes = 0;
  /// What one slice of L2 takes for an atomic on a sector.
  double atomicCycles = 0;
  double l2Gbs = 0;
  double l2WriteGbs = 0;
  double dramGbs = 0;
  /// Opening a page costs DRAM at least as much as this many bytes.
  double dramRequestBytes = 0;
  /// How far multiprocessors drift apart, so that their bursts do not meet.
  double driftCycles = 0;
};

std::vector<std::string> knownGpus();
/// By their names in a file.
std::vector<std::pair<std::string, double>> ratesOf(const Gpu &gpu);

/// `text` is JSON, and may name a known GPU as its "base". Throws a located Error.
Gpu parseGpu(const std::string &name, std::string_view text);
/// The name must be a known one.
Gpu findGpu(const std::string &name);

} // namespace heddle::sim::timing
