#include "simulator/timing/Estimate.h"

#include "simulator/timing/Dispatch.h"
#include "simulator/timing/Replay.h"
#include "simulator/timing/Tracer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace heddle::sim::timing {
namespace {

// What an estimate may cost. A unit of effort, or a step of a replay, takes about 20 ns.
constexpr uint64_t maxProbes = 512, probeEffort = 4'000'000;
constexpr uint64_t maxTraces = 4, traceEffort = 200'000;
constexpr uint64_t evenSamples = 16, unevenSamples = 4096, unevenEffort = 30'000'000;
constexpr uint64_t unevenTraces = 6;
constexpr double replaySteps = 3e6;

constexpr double registerFile = 64 << 10;
/// What the system keeps of shared memory for each block.
constexpr double reservedBytes = 1024;
/// A unit that is busier than this is what bounds a launch.
constexpr double bindingShare = 0.6;

class LaunchModel {
public:
  LaunchModel(const Gpu &gpu, const Image &image, const Grid &grid, Assembly assembly,
              std::span<const AddressRange> cached, double &dirtyBytes)
      : gpu(gpu), dirtyBytes(dirtyBytes), grid(grid), assembly(assembly), code(image, grid.kernel),
        schedule(code, gpu, assembly), resident(findOccupancy()),
        places(std::max<uint64_t>(uint64_t(gpu.multiprocessors) / grid.blocksPerCluster(), 1)),
        launched(launchedClusters(code, grid, places * resident)),
        crowd{volume(launched), places * resident, gpu.l2Mib * (1 << 20), cached},
        tracer(code, schedule, grid, crowd.wave) {}

  Estimate run() {
    std::vector<Starts> starts = probe();
    sample();
    load = dispatch(launched, works, places, resident, gpu.bunching);
    traceUnevenClusters();
    walks = averageWalks();
    // Clusters that take over others' work share L2 as those others would have.
    Crowd whole = crowd;
    whole.clusters = volume(grid.clusters());
    std::vector<Walk> each = walks;
    for (Walk &walk : each)
      walk.newBytes *= double(crowd.clusters) / double(whole.clusters);
    sharing = findSharing(starts, each, whole);
    evictDirtyLines();

    Estimate estimate{.clockMhz = gpu.clockMhz};
    Totals totals = replay(estimate);
    // A slower clock leaves memory as fast as it was, which matters if it is busy.
    estimate.clockMhz = clockUnderLoad(totals);
    if (estimate.clockMhz < 0.97 * gpu.clockMhz &&
        std::max(totals.busy[Dram], totals.busy[L2]) > 0.3 * totals.cycles)
      totals = replay(estimate);
    summarize(totals, estimate);
    return estimate;
  }

  const std::set<uint64_t> &decidingArrays() const { return tracer.recorder.decidingArrays; }

  std::vector<Walk> walks;

private:
  unsigned findOccupancy() const {
    double warps = grid.warpsPerBlock();
    double shared = double(alignUp(grid.sharedBytes(), lineBytes)) + reservedBytes;
    // Without `ptxas`, as many registers as let any block fit. Each scheduler has a quarter.
    double perWarp = double(alignUp(assembly.registers ? assembly.registers : 64, 8)) * laneChunk;
    double warpsByRegisters = std::floor(registerFile / schedulerCount / perWarp) * schedulerCount;
    double blocks = std::min({gpu.maxBlocks, gpu.maxWarps / warps, warpsByRegisters / warps,
                              gpu.sharedKib * 1024 / shared});
    if (uint32_t columns = code.tensorColumns(); columns != 0) {
      if (std::min({gpu.tcgen05Flops, gpu.tcgen05Queue, gpu.tensorLoadBytes, gpu.tensorStoreBytes,
                    gpu.tensorCopyBytes}) == 0)
        refuseAt(grid.program.name, grid.kernel.position,
                 concat(gpu.name, " has no rates for tensor memory; use a GPU such as b200"));
      blocks = std::min<double>(blocks, double(TensorMemory::columns) / columns);
    }
    if (blocks < 1)
      refuseAt(grid.program.name, grid.kernel.position,
               concat("a block of ", grid.warpsPerBlock(), " warps, with ", assembly.registers,
                      " registers a thread and ", grid.sharedBytes(),
                      " bytes of shared memory, does not fit on ", gpu.name,
                      "; use a smaller block, or another GPU"));
    return static_cast<unsigned>(blocks);
  }

  std::vector<Starts> probe() {
    std::vector<Starts> starts;
    uint64_t clusters = volume(grid.clusters());
    auto probeFrom = [&](uint64_t first) {
      starts.emplace_back();
      for (uint64_t index = first, end = tracer.recorder.effort + probeEffort;
           index < std::min(clusters, first + maxProbes) && tracer.recorder.effort < end; ++index)
        starts.back().push_back(tracer.probe(index));
    };
    probeFrom(0);
    // Where addresses come from memory, the start of a grid may be unlike the rest.
    if (!decidingArrays().empty() && clusters > 2 * maxProbes)
      for (uint64_t third : {1, 2})
        probeFrom(clusters * third / 3);
    double blocks = std::min<double>(resident, std::ceil(double(crowd.clusters) / double(places)));
    double l1Bytes = gpu.l1Kib * 1024 - resident * (grid.sharedBytes() + reservedBytes);
    tracer.recorder.caches = {l1Bytes / blocks * grid.blocksPerCluster(), crowd.l2Bytes,
                              countPlaces(starts[0], code.walkCount, crowd)};
    return starts;
  }

  /// Traces a few clusters, and measures more until it is clear how the work is spread.
  void sample() {
    // Steps of the golden ratio spread evenly however few are taken, and come to every cluster.
    uint64_t count = crowd.clusters;
    auto stride = static_cast<uint64_t>(double(count) * 0.381966) + 1;
    while (std::gcd(stride, count) != 1)
      ++stride;
    uint64_t index = 0, start = tracer.recorder.effort;
    auto spent = [&] { return tracer.recorder.effort - start; };
    auto next = [&] { return index = (index + stride) % count; };
    do {
      traces.push_back(tracer.trace(next()));
      works[index] = traces.back().work;
    } while (traces.size() < std::min(count, maxTraces) && spent() < traceEffort &&
             !tracer.ranTogether());
    if (tracer.ranTogether())
      works.clear();

    auto measure = [&](uint64_t at) {
      if (!works.contains(at))
        works[at] = tracer.measure(at);
    };
    measure(0);
    measure(count - 1);
    while (works.size() < std::min(count, evenSamples) && spent() < 2 * traceEffort)
      measure(next());
    if (!isEven(works) || tracer.ranTogether())
      while (works.size() < std::min(count, unevenSamples) && spent() < unevenEffort)
        measure(next());
  }

  const Trace &traceLike(double work) const {
    return *std::ranges::min_element(
        traces, {}, [&](const Trace &trace) { return std::abs(std::log(trace.work / work)); });
  }

  void traceUnevenClusters() {
    if (load.isEven)
      return;
    std::vector sorted = load.clusters;
    std::ranges::sort(sorted, {}, &Load::Cluster::work);
    for (uint64_t i = 0; i < unevenTraces; ++i) {
      const Load::Cluster &cluster = sorted[(sorted.size() - 1) * i / (unevenTraces - 1)];
      if (std::abs(traceLike(cluster.work).work / cluster.work - 1) > 0.1)
        traces.push_back(tracer.trace(cluster.like));
    }
  }

  std::vector<Walk> averageWalks() const {
    double tracedWork = 0, meanWork = 0;
    for (const Trace &trace : traces)
      tracedWork += trace.work;
    for (auto [index, work] : works)
      meanWork += work / double(works.size());
    std::vector<Walk> mean(code.walkCount);
    for (const Trace &trace : traces) {
      for (size_t i = 0; i < mean.size(); ++i) {
        double bytes = mean[i].newBytes + trace.walks[i].newBytes * meanWork / tracedWork;
        mean[i] = trace.walks[i].length > mean[i].length ? trace.walks[i] : mean[i];
        mean[i].newBytes = bytes;
      }
    }
    return mean;
  }

  /// Reads push out what was written before the launch. But the launch's own last writes then stay
  /// in L2 in their place, once in each of its halves, and are not written back in its time.
  void evictDirtyLines() {
    double read = 0, written = 0;
    for (size_t i = 0; i < walks.size(); ++i)
      (walks[i].stores ? written : read) +=
          walks[i].newBytes * sharing[i].fetched * double(crowd.clusters);
    double evicted = std::max(std::min(read, dirtyBytes) - 2 * written, 0.0);
    evictions = evicted / std::max(read, 1.0);
    dirtyBytes -= evicted;
  }

  Assignment assign(size_t position) const {
    const Load::Cluster &cluster = load.clusters[position];
    return {load.isEven ? &traces[position % traces.size()] : &traceLike(cluster.work),
            cluster.copies};
  }

  /// Replays the first wave and what is left over for the last. A stretch of the middle stands for
  /// the waves between.
  Totals replay(Estimate &estimate) const {
    Machine machine{gpu, grid, code, schedule, sharing, resident, estimate.clockMhz, evictions};
    size_t count = load.clusters.size();
    double work = 0, steps = 0;
    for (size_t i = 0; i < count; ++i) {
      work += load.clusters[i].work;
      steps += double(assign(i).trace->steps);
    }
    bool takesAll = count <= 2 * size_t{resident} || (!load.isEven && steps <= replaySteps);
    size_t skipped = takesAll ? 0 : ((count - 1) / resident - 1) * resident;
    std::vector<Assignment> ends;
    for (size_t i = 0; i < count - skipped; ++i)
      ends.push_back(assign(i < resident ? i : i + skipped));
    Totals totals = replayLaunch(machine, ends, estimate.timeline);

    Totals middle = totals;
    if (skipped != 0) {
      // Uneven clusters need a longer stretch.
      double affordable = replaySteps / steps * double(count);
      size_t measured = load.isEven ? resident : std::max<size_t>(resident, affordable / 2);
      std::vector<Assignment> some;
      for (size_t i = 0; i < measured; ++i)
        some.push_back(assign(resident + i * 7919 % skipped));
      middle = replayMiddle(machine, some, totals.cycles / double(ends.size()));
    }
    if (middle.work > 0)
      totals.add(middle, (work - totals.work) / middle.work);
    return totals;
  }

  double clockUnderLoad(const Totals &totals) const {
    double share = load.clusters[0].copies / double(places);
    double power = (share * (totals.busy[TensorCores] + gpu.issuePower * totals.busy[Issue]) +
                    gpu.l2Power * totals.busy[L2] + gpu.dramPower * totals.busy[Dram]) /
                   totals.cycles;
    double excess = std::clamp(power - gpu.throttleOnset, 0.0, 1.0);
    double microseconds = totals.cycles / gpu.clockMhz;
    return gpu.clockMhz *
           (1 - gpu.throttle * excess * microseconds / (microseconds + gpu.throttleUs));
  }

  void summarize(const Totals &totals, Estimate &estimate) const {
    estimate.microseconds = totals.cycles / estimate.clockMhz;
    for (unsigned unit = 0; unit < UnitCount; ++unit)
      estimate.busy[unit] = totals.busy[unit] / totals.cycles;
    double warpCycles =
        std::max(std::reduce(totals.activities.begin(), totals.activities.end()), 1.0);
    for (unsigned activity = 0; activity < ActivityCount; ++activity)
      estimate.activities[activity] = totals.activities[activity] / warpCycles;
    estimate.blocks = volume(grid.extent);
    estimate.blocksPerMultiprocessor = resident;
    estimate.waves = double(crowd.clusters) / double(crowd.wave);
    estimate.assembly = assembly;
    estimate.dramBytes = totals.dramBytes;
    double copies = load.clusters[0].copies * grid.blocksPerCluster();
    estimate.simulatorSeconds =
        copies * (totals.busy[Issue] * schedulerCount * 50e-9 +
                  totals.busy[TensorCores] * std::max(gpu.wgmmaFlops, gpu.tcgen05Flops) / 20e9);

    for (size_t i = 0; i < totals.steps.size(); ++i) {
      const Step &step = schedule.steps[i];
      double instructions = 0;
      for (auto [line, count] : step.lines)
        instructions += count;
      auto add = [&](uint32_t line, unsigned activity, double part) {
        if (totals.steps[i][activity] > 0)
          estimate.lines[grid.program.lines[line]][activity] +=
              part * totals.steps[i][activity] / warpCycles * estimate.microseconds;
      };
      for (unsigned activity = 0; activity < ActivityCount && !step.lines.empty(); ++activity) {
        bool isSpread = activity == Executing || activity == BusyPipe || activity == AwaitsCode;
        bool isForOperand =
            !step.awaited.empty() && (activity <= AwaitsShared || activity == AwaitsTensorMemory);
        if (isSpread && instructions > 0)
          for (auto [line, count] : step.lines)
            add(line, activity, count / instructions);
        else
          add((isForOperand ? step.lines.front() : step.lines.back()).first, activity, 1);
      }
    }
  }

  const Gpu &gpu;
  double &dirtyBytes;
  const Grid &grid;
  Assembly assembly;
  Code code;
  Schedule schedule;
  unsigned resident;
  uint64_t places;
  Extent launched;
  Crowd crowd;
  Tracer tracer;

  std::vector<Trace> traces;
  Works works;
  Load load;
  std::vector<Sharing> sharing;
  double evictions = 0;
};

/// Adds the time that a launch takes before and after its blocks, and names the bound.
void addOverhead(Estimate &estimate, double microseconds) {
  // Of units that are about as busy, the first is named: the others mostly feed it.
  double most = std::ranges::max(estimate.busy);
  const auto *busiest =
      std::ranges::find_if(estimate.busy, [&](double part) { return part >= 0.9 * most; });
  estimate.boundBy = microseconds > estimate.microseconds ? "launch overhead"
                     : most > bindingShare ? unitNames[busiest - estimate.busy.begin()]
                                           : "latency";
  estimate.microseconds += microseconds;
  for (double &part : estimate.busy)
    part *= 1 - microseconds / estimate.microseconds;
}

void moveToEnd(std::vector<AddressRange> &arrays, const AddressRange &array) {
  std::erase_if(arrays, [&](const AddressRange &other) { return other.begin == array.begin; });
  arrays.push_back(array);
}

} // namespace

Stream::Stream(Gpu gpu) : rates(std::move(gpu)), dirtyBytes(rates.dirtyMib * (1 << 20)) {}
Stream::~Stream() = default;

void Stream::noteSkipped() {
  for (const AddressRange &array : lastWritten)
    moveToEnd(unwritten, array);
}

runtime::Status Stream::estimate(const runtime::CodeImage &image, std::string_view kernel,
                                 const runtime::Launch &launch, const Assembly &assembly,
                                 const Options &options, Estimate &result) {
  return guarded([&] {
    auto known = std::ranges::find(images, image.text, &Image::text);
    const Image &loaded =
        known != images.end() ? **known : *images.emplace_back(std::make_unique<Image>(image));
    Grid grid = prepareGrid(loaded.program, kernel, launch, options);
    LaunchModel model(rates, loaded, grid, assembly, cached, dirtyBytes);
    result = model.run();
    result.kernel = kernel;
    addOverhead(result, std::exchange(isFirst, false) ? rates.launchUs : rates.nextLaunchUs);
    result.readsMissingResults = std::ranges::any_of(unwritten, [&](const AddressRange &array) {
      return model.decidingArrays().contains(array.begin);
    });

    lastWritten.clear();
    for (bool writes : {false, true}) {
      for (const Walk &walk : model.walks) {
        if (!walk.exists() || writes != (walk.stores || walk.updates))
          continue;
        moveToEnd(cached, walk.array);
        if (writes)
          moveToEnd(lastWritten, walk.array);
      }
    }
    double room = rates.l2Mib * (1 << 20);
    auto kept = std::find_if(cached.rbegin(), cached.rend(), [&](const AddressRange &array) {
      return (room -= double(array.end - array.begin)) < 0;
    });
    cached.erase(cached.begin(), kept.base());
  });
}

} // namespace heddle::sim::timing
