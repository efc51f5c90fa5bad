// Tries the likeliest strategies for each kernel in turn, with the best so far for the others.
#include "host/Compile.h"
#include "host/Environment.h"
#include "host/Files.h"
#include "host/Placement.h"
#include "host/Tuning.h"
#include "tools/heddle/Input.h"
#include "tools/heddle/Source.h"

#include <chrono>
#include <cmath>
#include <iostream>

using heddle::host::Status;

namespace heddle::cli {

namespace {

/// A smaller gain could be noise, or something that the simulator's model cannot see.
constexpr double leastGain = 1.02;

/// Adds up the cost of a call's launches.
class Meter : public runtime::Observer {
public:
  explicit Meter(const host::Placement &placement) : placement(placement) {}

  Status launch(const runtime::CodeImage &, runtime::Module &module, std::string_view kernel,
                const runtime::Launch &launch) override {
    return placement.simulated ? model(module, kernel, launch) : time(module, kernel, launch);
  }

  double total = 0;

private:
  /// In microseconds. The first batch warms the caches and the clocks.
  Status time(runtime::Module &module, std::string_view kernel, const runtime::Launch &launch) {
    constexpr int batches = 4, repeats = 10;
    double best = INFINITY;
    for (int batch = 0; batch < batches; ++batch) {
      HEDDLE_PROPAGATE(placement.device->synchronize(launch.stream));
      auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < repeats; ++i)
        HEDDLE_PROPAGATE(module.launch(kernel, launch));
      HEDDLE_PROPAGATE(placement.device->synchronize(launch.stream));
      std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
      best = std::min(best, taken.count() / repeats);
    }
    total += best;
    return {};
  }

  /// In cycles of the busiest multiprocessor's busiest unit. It knows no latency and no cache.
  Status model(runtime::Module &module, std::string_view kernel, const runtime::Launch &launch) {
    constexpr double launchCycles = 3000, issuedPerCycle = 4, flopsPerCycle = 4096;
    sim::Counters before = host::simulator()->counters();
    HEDDLE_PROPAGATE(module.launch(kernel, launch));
    sim::Counters after = host::simulator()->counters();
    auto counted = [&](uint64_t sim::Counters::*counter) {
      return double(after.*counter - before.*counter);
    };
    double cycles = std::max({counted(&sim::Counters::warpInstructions) / issuedPerCycle +
                                  counted(&sim::Counters::sharedBankConflicts),
                              counted(&sim::Counters::globalSectors),
                              counted(&sim::Counters::matrixFlops) / flopsPerCycle});
    double blocks = double(launch.grid[0]) * launch.grid[1] * launch.grid[2];
    total += launchCycles + cycles * std::ceil(blocks / placement.multiprocessors) / blocks;
    return {};
  }

  const host::Placement &placement;
};

double measure(const CompileResult &compiled, const host::Placement &placement,
               const host::Checks &checks, const std::vector<std::string> &texts) {
  std::unique_ptr<runtime::Program> program = host::load(*placement.device, {{compiled.code}});
  const runtime::Function &function = program->functions().front();
  if (function.takesGrid)
    host::refuse(function.location, "`heddle tune` takes a tensor program, and this is a kernel");
  std::vector<Input> inputs = readInputs(function, texts);
  std::vector<runtime::Argument> arguments = argumentsOf(inputs);
  std::vector<runtime::Result> results(function.results.size(), {.needsCopy = true});
  Meter meter(placement);
  runtime::Call call{.arguments = arguments, .results = results};
  checks.watch(function, call);
  call.observer = &meter;
  host::check(program->callWithCopies(function, call));
  return meter.total;
}

} // namespace

void tuneCommand(const SourceOptions &options, const RunOptions &run, size_t candidates) {
  Source source(options);
  host::Placement placement =
      host::place(run.device, host::requestedTarget(options.target), 0, run.multiprocessors);
  std::cerr << placement.warning;
  host::Checks checks;
  checks.options.multiprocessors = placement.multiprocessors;
  checks.applyTo(*placement.device);
  host::Tuning tuning;
  if (options.output != "-" && std::filesystem::exists(options.output))
    tuning = host::readTuning(options.output);

  host::Job job = source.job(placement.target);
  job.options.tuned.clear();
  job.options.deferFallbacks = true;
  job.makesBinary = !placement.simulated;
  CompileResult untuned = host::compileCode(job);
  source.report(untuned.diagnostics, untuned.explanation);
  double best = measure(untuned, placement, checks, run.inputs);

  std::string judge =
      placement.simulated ? "the simulator's cost model, not a GPU" : placement.device->name();
  const char *unit = placement.simulated ? " modelled cycles" : " microseconds";
  std::cerr << "note: tuning for " << placement.target << " by " << judge << "; untuned, "
            << std::lround(best) << unit << "\n";
  for (const KernelChoice &choice : untuned.choices) {
    StrategyFields winner = choice.candidates.front();
    for (size_t i = 1; i < std::min(candidates, choice.candidates.size()); ++i) {
      job.options.tuned[choice.key] = choice.candidates[i];
      if (double cost = measure(host::compileCode(job), placement, checks, run.inputs);
          cost * leastGain < best)
        std::tie(best, winner) = std::pair(cost, choice.candidates[i]);
    }
    job.options.tuned[choice.key] = winner;
    tuning[choice.key] = {placement.target, choice.kind, choice.location, winner, judge};
    std::cerr << choice.location << ": note: with this " << choice.kind << " tuned, "
              << std::lround(best) << unit << "\n";
  }
  host::OutputFiles files;
  files.write(options.output, host::toJson(tuning));
  files.commit();
}

} // namespace heddle::cli
