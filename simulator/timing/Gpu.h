// The rates and sizes of one GPU. They are data: see gpus/, and docs/timing.md for their sources.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace heddle::sim::timing {

/// Latencies and intervals are in cycles. A rate is for one multiprocessor unless it is in GB/s.
struct Gpu {
  std::string name;
  std::string target;

  /// A rate is required and positive unless its range says otherwise.
  enum Range : uint8_t { Positive, MayBeZero, Optional };
  /// The rates that its file and its base give, by their keys.
  std::map<std::string, double> given;
  /// The key of each rate below, in order, which `read` lists as it initialises them.
  std::vector<std::pair<std::string, Range>> keys;
  double read(const std::string &key, Range range = Positive) {
    keys.emplace_back(key, range);
    return given.contains(key) ? given.at(key) : 0;
  }

  double multiprocessors = read("multiprocessors");
  double maxWarps = read("max_warps");
  double maxBlocks = read("max_blocks");
  /// Shared memory and L1 divide `l1Kib`, and shared memory takes at most `sharedKib`.
  double l1Kib = read("l1_kib");
  double sharedKib = read("shared_kib");
  /// What L2 holds of data that every multiprocessor reads.
  double l2Mib = read("l2_mib");
  /// What a timer leaves in L2 to be written back, when it writes an array to empty it.
  double dirtyMib = read("dirty_mib", MayBeZero);

  double clockMhz = read("clock_mhz");
  /// The part of the clock that the power limit takes for each unit of power beyond
  /// `throttleOnset`, where busy tensor cores draw 1. A launch of `throttleUs` loses half of that.
  double throttle = read("throttle", MayBeZero);
  double throttleOnset = read("throttle_onset", MayBeZero);
  double throttleUs = read("throttle_us", MayBeZero);
  /// What the schedulers, L2 and DRAM draw when they are fully busy.
  double issuePower = read("issue_power", MayBeZero);
  double l2Power = read("l2_power", MayBeZero);
  double dramPower = read("dram_power", MayBeZero);

  /// What a pair of events measures around an empty kernel, and what each further kernel adds.
  double launchUs = read("launch_us", MayBeZero);
  double nextLaunchUs = read("next_launch_us", MayBeZero);
  /// From a block's end to the first instruction of the next, and the least between two starts.
  double blockLatency = read("block_latency", MayBeZero);
  double blockInterval = read("block_interval", MayBeZero);
  /// The last blocks go to the multiprocessors that happen to end first. The busiest gets this
  /// many standard deviations more than its share.
  double bunching = read("bunching", MayBeZero);
  /// For each instruction, the first time that a multiprocessor runs it.
  double fetchCycles = read("fetch_cycles", MayBeZero);

  /// Between two instructions of one scheduler.
  double floatInterval = read("float_interval");
  double integerInterval = read("integer_interval");
  double specialInterval = read("special_interval");
  double doubleInterval = read("double_interval");
  double memoryInterval = read("memory_interval");
  double arithmeticLatency = read("arithmetic_latency", MayBeZero);
  double specialLatency = read("special_latency", MayBeZero);
  double branchLatency = read("branch_latency", MayBeZero);
  double barrierLatency = read("barrier_latency", MayBeZero);
  double mbarrierLatency = read("mbarrier_latency", MayBeZero);
  double fenceLatency = read("fence_latency", MayBeZero);
  /// How long a warp stalls for each load or store of a spilled register, on average.
  double spillLatency = read("spill_latency", MayBeZero);

  /// For 16-bit operands. Others go by their width.
  double mmaFlops = read("mma_flops");
  double wgmmaFlops = read("wgmma_flops");
  double doubleMmaFlops = read("double_mma_flops");
  double mmaLatency = read("mma_latency", MayBeZero);
  double wgmmaLatency = read("wgmma_latency", MayBeZero);
  double wgmmaInterval = read("wgmma_interval");
  /// How many of them a scheduler holds that have not ended. A further one stalls its warp.
  double wgmmaQueue = read("wgmma_queue");
  /// The part of its time for which a `wgmma` keeps other instructions from the registers.
  double wgmmaIssue = read("wgmma_issue", MayBeZero);

  /// These are 0 without tensor memory. An instruction takes as long for any type as for 16 bits.
  double tcgen05Flops = read("tcgen05_flops", Optional);
  /// From the end of the tensor core's work until a commit arrives.
  double tcgen05Latency = read("tcgen05_latency", Optional);
  double tcgen05Interval = read("tcgen05_interval", Optional);
  /// How many a multiprocessor holds that have not ended. A further one stalls its warp.
  double tcgen05Queue = read("tcgen05_queue", Optional);
  /// Out of tensor memory and into it, for all four quarters together.
  double tensorLoadBytes = read("tensor_load_bytes", Optional);
  double tensorStoreBytes = read("tensor_store_bytes", Optional);
  /// From shared memory, by `tcgen05.cp`.
  double tensorCopyBytes = read("tensor_copy_bytes", Optional);
  double tensorLatency = read("tensor_latency", Optional);

  double sharedLatency = read("shared_latency", MayBeZero);
  /// What L1 takes for each line of 128 bytes that an instruction touches.
  double lineCycles = read("line_cycles");
  /// The least that shared memory or L1 takes for an instruction.
  double accessCycles = read("access_cycles");
  /// What shared memory takes for each 128 bytes that threads bring from L2.
  double fillCycles = read("fill_cycles");
  double l2Latency = read("l2_latency", MayBeZero);
  double dramLatency = read("dram_latency", MayBeZero);
  /// How much later than that the slowest sector of an access comes.
  double dramSpread = read("dram_spread", MayBeZero);
  /// What each adds to its latency when it is fully busy.
  double l2LoadLatency = read("l2_load_latency", MayBeZero);
  double dramLoadLatency = read("dram_load_latency", MayBeZero);
  /// What `cp.async` and TMA add to the latency of a load.
  double copyLatency = read("copy_latency", MayBeZero);
  double tmaLatency = read("tma_latency", MayBeZero);
  double tmaInterval = read("tma_interval");
  /// The part of TMA's writes to shared memory that take no time from its readers.
  double tmaOverlap = read("tma_overlap", Optional);
  /// Between a multiprocessor and L2.
  double loadBytes = read("load_bytes");
  double storeBytes = read("store_bytes");
  /// A request for a part of a line costs L2 at least as much as this many bytes.
  double requestBytes = read("request_bytes");
  /// What one slice of L2 takes for an atomic on a sector.
  double atomicCycles = read("atomic_cycles");
  double l2Gbs = read("l2_gbs");
  double l2WriteGbs = read("l2_write_gbs");
  double dramGbs = read("dram_gbs");
  /// Opening a page costs DRAM at least as much as this many bytes.
  double dramRequestBytes = read("dram_request_bytes");
  /// How far multiprocessors drift apart, so that their bursts do not coincide.
  double driftCycles = read("drift_cycles", MayBeZero);
};

std::vector<std::string> knownGpus();
/// By their names in a file.
std::vector<std::pair<std::string, double>> ratesOf(const Gpu &gpu);

/// `text` is JSON, and may name a known GPU as its "base". Throws a located Error.
Gpu parseGpu(const std::string &name, std::string_view text);
/// The name must be a known one.
Gpu findGpu(const std::string &name);

} // namespace heddle::sim::timing
