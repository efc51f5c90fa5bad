// The time of a launch on a GPU that is not there. docs/timing.md explains the model:
//
//   Code, Costs, Schedule   the PTX, as the instructions that `ptxas` would make of it
//   Slice, Recorder, Tracer a few blocks, run only as far as they decide branches and addresses
//   Reuse                   how much of what they read comes from DRAM
//   Dispatch                which blocks the busiest multiprocessor gets
//   Replay                  that multiprocessor, cycle by cycle, with its share of the memory
#pragma once

#include "simulator/Regions.h"
#include "simulator/Simulator.h"
#include "simulator/timing/Gpu.h"

namespace heddle::sim::timing {

/// What only `ptxas` knows of a kernel.
struct Assembly {
  /// 0 if it is not known.
  uint32_t registers = 0;
  /// Loads and stores together, counting each instruction once.
  uint32_t spillBytes = 0;
  /// It waits for each `wgmma` before the next instruction.
  bool serializesWgmma = false;
};

enum Unit : uint8_t {
  TensorCores,
  Dram,
  L2,
  L2Link,
  SharedMemory,
  Issue,
  FloatUnit,
  IntegerUnit,
  SpecialUnit,
  DoubleUnit,
  TensorMemoryUnit,
  UnitCount
};
constexpr std::array<std::string_view, UnitCount> unitNames = {
    "tensor cores",      "memory bandwidth",  "L2 bandwidth", "link from L2",
    "shared memory",     "instruction issue", "FP32 pipe",    "integer pipe",
    "special functions", "FP64 pipe",         "tensor memory"};

/// What a warp spends its time on.
enum Activity : uint8_t {
  Executing,
  BusyPipe,
  AwaitsGlobal,
  AwaitsShared,
  AwaitsWgmma,
  AwaitsBarrier,
  AwaitsMbarrier,
  AwaitsCode,
  AwaitsTensorMemory,
  ActivityCount
};
constexpr std::array<std::string_view, ActivityCount> activityNames = {
    "executing", "busy pipe", "global memory",     "shared memory", "wgmma",
    "barrier",   "mbarrier",  "instruction fetch", "tensor memory"};
using Activities = std::array<double, ActivityCount>;

/// The start of the busiest multiprocessor's run, in bins of equal length.
struct Timeline {
  double binMicroseconds = 0;
  /// The part of each bin for which the tensor cores, and the loads' way from L2, are busy.
  std::vector<double> tensorCores, loads;
  /// For each warpgroup of one block, the parts of each bin.
  std::vector<std::vector<Activities>> warpgroups;
};

struct Estimate {
  std::string kernel;
  double microseconds = 0;
  /// A unit's name, "latency" or "launch overhead".
  std::string_view boundBy;
  /// Parts of the time: of the whole GPU's for DRAM and L2, and else the busiest multiprocessor's.
  std::array<double, UnitCount> busy = {};
  /// Parts of the warps' time.
  Activities activities = {};
  double clockMhz = 0;
  uint64_t blocks = 0;
  uint32_t blocksPerMultiprocessor = 0;
  double waves = 0;
  Assembly assembly;
  double dramBytes = 0;
  /// Roughly what the whole launch would take on the simulator.
  double simulatorSeconds = 0;
  /// Its branches or addresses depend on what a launch wrote that was only estimated.
  bool readsMissingResults = false;

  /// Only with `Options::profile`. Each line has its part of the warps' time, in microseconds.
  std::map<SourceLine, Activities> lines;
  Timeline timeline;
};

struct Image;

/// Launches that follow one another in a stream, which starts with nothing in L2.
class Stream {
public:
  explicit Stream(Gpu gpu);
  ~Stream();

  const Gpu &gpu() const { return rates; }
  /// Leaves memory as it is.
  runtime::Status estimate(const runtime::CodeImage &image, std::string_view kernel,
                           const runtime::Launch &launch, const Assembly &assembly,
                           const Options &options, Estimate &result);
  /// The last launch was not made, so its results are missing.
  void noteSkipped();

private:
  Gpu rates;
  std::vector<std::unique_ptr<Image>> images;
  bool isFirst = true;
  double dirtyBytes;
  /// The arrays that L2 holds, the latest last, and those that launches have left unwritten.
  std::vector<AddressRange> cached, unwritten;
  std::vector<AddressRange> lastWritten;
};

} // namespace heddle::sim::timing
