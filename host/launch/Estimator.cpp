#include "host/launch/Estimator.h"

#include "host/compile/Cache.h"
#include "host/compile/Compile.h"
#include "host/launch/Placement.h"
#include "host/process/Environment.h"
#include "host/process/Files.h"
#include "host/profiler/Recorder.h"
#include "host/targets/nvidia/Ptxas.h"
#include "simulator/Grid.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace timing = heddle::sim::timing;
using timing::Estimate;

namespace heddle::host {

std::string knownGpus() { return llvm::join(timing::knownGpus(), ", "); }

/// The known GPU that is most like a target's.
static std::string gpuFor(llvm::StringRef target) {
  if (target.empty() || target.starts_with("sm_90"))
    return "h100-sxm";
  return target.starts_with("sm_10") || target.starts_with("sm_11") ? "b200" : "a100";
}

timing::Gpu chooseGpu(const std::string &gpu, const std::string &target) {
  if (!targetOf(target).traits.hasTimingModel)
    refuseUsage("there is no timing model for ", target, "; estimate for one of ", knownGpus());
  std::string name = gpu.empty() ? environmentVariable("HEDDLE_GPU") : gpu;
  name = name.empty() ? gpuFor(target) : name;
  if (llvm::is_contained(timing::knownGpus(), name))
    return timing::findGpu(name);
  if (!name.ends_with(".json"))
    refuseUsage("unknown GPU '", name, "'; give a .json file, or one of ", knownGpus());
  timing::Gpu rates;
  std::string text = readFile(name, {});
  check(sim::guarded([&] { rates = timing::parseGpu(name, text); }));
  return rates;
}

std::vector<std::pair<std::string, double>> ratesOf(const std::string &gpu) {
  return timing::ratesOf(chooseGpu(gpu, {}));
}

Estimator::Estimator(Settings settings) : settings(std::move(settings)) {}

Estimator::~Estimator() = default;

void Estimator::note(const std::string &text) {
  if (!llvm::is_contained(notes, text))
    notes.push_back(text);
}

timing::Assembly Estimator::assemble(const runtime::CodeImage &image, std::string_view kernel) {
  auto [entry, isNew] = logs.try_emplace(std::string(image.text));
  std::string &log = entry->second;
  if (isNew) {
    // PTX for an early chip is assembled for the one that it runs on.
    llvm::StringRef own = image.target;
    unsigned capability = 0;
    own.drop_front(3).consumeInteger(10, capability);
    std::string target = capability < 80 ? stream->gpu().target : own.str();
    Job tools;
    addTools(tools, settings.tritonPackage);
    const std::vector<std::string> &assemblers = tools.assemblers["ptxas"];
    std::string key = concat("ptxas -v ", target, image.text);
    for (const std::string &assembler : assemblers)
      key += stampOf(assembler);
    try {
      if (std::optional<std::string> cached = readCache(key)) {
        log = *cached;
      } else {
        runPtxas(assemblers, "--verbose", image.text, target, log);
        writeCache(key, log);
      }
    } catch (const Failure &failure) {
      if (failure.code == Status::Fault)
        throw;
      note("no ptxas takes this code, so 64 registers and no spills are assumed; install the CUDA "
           "toolkit or Triton, or set HEDDLE_PTXAS");
    }
  }
  return readAssembly(log, kernel);
}

/// Where there is no estimate, as for AMD's chips: a roofline of the busiest multiprocessor.
Status Estimator::count(const runtime::Launch &launch, const sim::Options &options,
                        const std::function<Status()> &make) {
  constexpr double launchCycles = 3000, issuedPerCycle = 4, flopsPerCycle = 4096;
  constexpr double cyclesPerMicrosecond = 2000;
  sim::Counters before = simulator()->counters();
  HEDDLE_PROPAGATE(make());
  sim::Counters after = simulator()->counters();
  auto counted = [&](uint64_t sim::Counters::*counter) {
    return double(after.*counter - before.*counter);
  };
  double cycles = std::max({counted(&sim::Counters::warpInstructions) / issuedPerCycle +
                                counted(&sim::Counters::sharedBankConflicts),
                            counted(&sim::Counters::globalSectors),
                            counted(&sim::Counters::matrixFlops) / flopsPerCycle});
  auto blocks = double(sim::volume(launch.grid));
  cycles *= std::ceil(blocks / options.multiprocessors) / blocks;
  estimates.push_back({.microseconds = (launchCycles + cycles) / cyclesPerMicrosecond});
  return {};
}

uint32_t Estimator::multiprocessorsFor(const std::string &target, uint32_t own) const {
  return settings.followsSimulator ? own
                                   : uint32_t(chooseGpu(settings.gpu, target).multiprocessors);
}

void Estimator::expect(const runtime::Function &function) {
  needsResults = !function.stepsOf<runtime::step::ReadMemory>().empty();
}

void Estimator::restart(bool rehearses) {
  std::scoped_lock lock(mutex);
  isRehearsing = rehearses;
  stream.reset();
  estimates.clear();
}

void Estimator::startStream(std::string_view kernel, const std::string &target,
                            uint32_t multiprocessors) {
  if (!stream || !targetOf(target).traits.hasTimingModel) {
    timing::Gpu gpu = chooseGpu(settings.gpu, target);
    gpu.multiprocessors = settings.followsSimulator ? multiprocessors : gpu.multiprocessors;
    stream.emplace(std::move(gpu));
  }
  const timing::Gpu &gpu = stream->gpu();
  if (target == "sm_90a" && gpu.target != target)
    refuseUsage("'", kernel, "' was compiled for ", target, ", which ", gpu.name,
                " cannot run; compile it for ", gpu.target);
  if (llvm::StringRef(gpu.target).rtrim("af") != llvm::StringRef(target).rtrim("af"))
    note(concat("the code is for ", target, ", and the rates are those of ", gpu.name, ", an ",
                gpu.target));
}

Status Estimator::launch(const runtime::CodeImage &image, std::string_view kernel,
                         const runtime::Launch &launch, const sim::Options &options,
                         const std::function<Status()> &make) try {
  constexpr double quickSeconds = 1;
  std::scoped_lock lock(mutex);
  if (!targetOf(image.target).traits.hasTimingModel && settings.ranks)
    return count(launch, options, make);
  std::pair key(std::string(kernel), launch.grid);
  if (auto known = wasMade.find(key); isRehearsing && known != wasMade.end())
    return known->second ? make() : Status();

  startStream(kernel, std::string(image.target), options.multiprocessors);
  Estimate estimate;
  Status status =
      stream->estimate(image, kernel, launch, assemble(image, kernel), options, estimate);
  if (status.failed() && status.message.find("error: interrupted") == std::string::npos) {
    // A real run tells whether the kernel is at fault.
    if (settings.ranks)
      return count(launch, options, make);
    if (status.code == Status::Fault)
      status.message += "note: an estimate skips earlier launches and makes up the results of "
                        "MMAs; run the kernel to see whether it is at fault\n";
  }
  HEDDLE_PROPAGATE(status);
  if (estimate.readsMissingResults)
    note(concat("branches or addresses of '", kernel,
                "' depend on the results of an earlier launch, which was not run; to run each "
                "launch as well, pass --run or run=True"));
  if (options.profile)
    recorder().addEstimate(image, stream->gpu().name, estimate);
  bool makes = wasMade[key] =
      settings.runs == Runs::All || needsResults ||
      (settings.runs == Runs::Quick && estimate.simulatorSeconds < quickSeconds);
  estimates.push_back(std::move(estimate));
  if (makes)
    return make();
  stream->noteSkipped();
  return {};
} catch (const Failure &failure) {
  return {failure.code, failure.what()};
}

static double totalOf(std::span<const Estimate> estimates) {
  double total = 0;
  for (const Estimate &estimate : estimates)
    total += estimate.microseconds;
  return total;
}

double Estimator::microseconds() const {
  std::scoped_lock lock(mutex);
  return totalOf(estimates);
}

/// What bounds the launches that take most of the time.
static std::string_view boundOf(std::span<const Estimate> estimates) {
  std::map<std::string_view, double> times = {{"nothing", 0}};
  for (const Estimate &estimate : estimates)
    times[estimate.boundBy] += estimate.microseconds;
  return std::ranges::max_element(times, {}, [](const auto &entry) { return entry.second; })->first;
}

/// The largest first, without those below 1%.
static std::string listShares(std::span<const double> parts,
                              std::span<const std::string_view> names) {
  std::multimap<double, std::string_view, std::greater<>> sorted;
  for (auto [part, name] : llvm::zip(parts, names))
    sorted.emplace(part, name);
  std::vector<std::string> items;
  for (auto [part, name] : sorted)
    if (part >= 0.01)
      items.push_back(llvm::formatv("{0} {1:P0}", name, part));
  return items.empty() ? "nothing above 1%" : llvm::join(items, ", ");
}

std::string Estimator::report() const {
  std::scoped_lock lock(mutex);
  if (estimates.empty() || !stream)
    return "no kernel was launched, so there is no estimate\n";
  std::string text = llvm::formatv("estimate for {0}: {1:F1} us, bound by {2}\n",
                                   stream->gpu().name, totalOf(estimates), boundOf(estimates));
  // A kernel that a loop launches is shown once, by its longest launch.
  std::vector<std::string_view> shown;
  for (const Estimate &first : estimates) {
    if (llvm::is_contained(shown, first.kernel))
      continue;
    shown.push_back(first.kernel);
    std::vector<Estimate> all;
    llvm::copy_if(estimates, std::back_inserter(all),
                  [&](const Estimate &other) { return other.kernel == first.kernel; });
    const Estimate &longest = *std::ranges::max_element(all, {}, &Estimate::microseconds);
    text += llvm::formatv(
        "kernel '{0}': an estimated {1:F1} us{2}, bound by {3}\n", first.kernel, totalOf(all),
        all.size() > 1 ? concat(" in ", all.size(), " launches") : "", boundOf(all));
    text += llvm::formatv("  blocks  {0:N}, at most {1} on a multiprocessor, {2:F2} waves; {3} "
                          "registers, {4} bytes of spills{5}\n",
                          longest.blocks, longest.blocksPerMultiprocessor, longest.waves,
                          longest.assembly.registers, longest.assembly.spillBytes,
                          longest.assembly.serializesWgmma ? "; ptxas serialises its wgmma" : "");
    text += llvm::formatv("  busy    {0}; at {1:F0} MHz\n",
                          listShares(longest.busy, timing::unitNames), longest.clockMhz);
    text += "  warps   " + listShares(longest.activities, timing::activityNames) + "\n";
  }
  for (const std::string &each : notes)
    text += "note: " + each + "\n";
  return text;
}

std::string Estimator::json() const {
  using Json = nlohmann::ordered_json;
  std::scoped_lock lock(mutex);
  auto named = [](std::span<const double> parts, std::span<const std::string_view> names) {
    Json object;
    for (auto [part, name] : llvm::zip(parts, names))
      object[std::string(name)] = part;
    return object;
  };
  Json launches = Json::array();
  for (const Estimate &each : estimates)
    launches.push_back({{"kernel", each.kernel},
                        {"estimated_us", each.microseconds},
                        {"bound_by", each.boundBy},
                        {"busy", named(each.busy, timing::unitNames)},
                        {"warps", named(each.activities, timing::activityNames)},
                        {"blocks", each.blocks},
                        {"blocks_per_multiprocessor", each.blocksPerMultiprocessor},
                        {"waves", each.waves},
                        {"registers", each.assembly.registers},
                        {"spill_bytes", each.assembly.spillBytes},
                        {"dram_bytes", std::llround(each.dramBytes)},
                        {"clock_mhz", each.clockMhz}});
  Json whole = {{"gpu", stream ? stream->gpu().name : ""},
                {"estimated_us", totalOf(estimates)},
                {"bound_by", boundOf(estimates)},
                {"launches", std::move(launches)},
                {"notes", notes}};
  return whole.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

} // namespace heddle::host
