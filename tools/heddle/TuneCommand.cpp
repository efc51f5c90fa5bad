// Tries the likeliest strategies for each kernel in turn, with the best so far for the others.
#include "host/compile/Compile.h"
#include "host/compile/Tuning.h"
#include "host/launch/Placement.h"
#include "host/process/Files.h"
#include "tools/heddle/Commands.h"
#include "tools/heddle/Input.h"

#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>

using heddle::host::Status;

namespace heddle::cli {

namespace {

/// A smaller gain could be noise, or something that an estimate cannot see.
constexpr double leastGain = 1.02;

/// Adds up the times of a call's launches on a GPU.
class Stopwatch : public runtime::Observer {
public:
  explicit Stopwatch(runtime::Device &device) : device(device) {}

  /// The first batch warms the caches and the clocks.
  Status launch(const runtime::CodeImage &, runtime::Module &module, std::string_view kernel,
                const runtime::Launch &launch) override {
    constexpr int batches = 4, repeats = 10;
    double best = INFINITY;
    for (int batch = 0; batch < batches; ++batch) {
      HEDDLE_PROPAGATE(device.synchronize(launch.stream));
      auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < repeats; ++i)
        HEDDLE_PROPAGATE(module.launch(kernel, launch));
      HEDDLE_PROPAGATE(device.synchronize(launch.stream));
      std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
      best = std::min(best, taken.count() / repeats);
    }
    microseconds += best;
    return {};
  }

  double microseconds = 0;

private:
  runtime::Device &device;
};

/// In microseconds.
double measure(const CompileResult &compiled, const host::Placement &placement,
               const RunOptions &run) {
  host::Checks checks;
  checks.options.multiprocessors = placement.multiprocessors;
  if (placement.simulated)
    checks.estimator = std::make_shared<host::Estimator>(
        host::Estimator::Settings{.gpu = run.gpu, .ranks = true, .followsSimulator = true});
  checks.applyTo(*placement.device);
  std::unique_ptr<runtime::Program> program = host::load(*placement.device, {{compiled.code}});
  const runtime::Function &function = program->functions().front();
  if (function.takesGrid)
    host::refuse(function.location, "`heddle tune` takes a tensor program, and this is a kernel");
  std::vector<Input> inputs = readInputs(function, run.inputs);
  std::vector<runtime::Argument> arguments = argumentsOf(inputs);
  std::vector<runtime::Result> results(function.results.size(), {.needsCopy = true});
  Stopwatch stopwatch(*placement.device);
  runtime::Call call{.arguments = arguments, .results = results};
  checks.watch(function, call);
  if (!placement.simulated)
    call.observer = &stopwatch;
  host::check(program->callWithCopies(function, call));
  return placement.simulated ? checks.estimator->microseconds() : stopwatch.microseconds;
}

} // namespace

void tuneCommand(const SourceOptions &options, const RunOptions &run, size_t candidates) {
  Source source(options);
  std::string target = host::requestedTarget(options.target);
  uint32_t multiprocessors = run.multiprocessors;
  if (!run.gpu.empty()) {
    if (run.device != "auto" && run.device != "sim")
      host::refuseUsage("--gpu tunes by estimate; leave out --device");
    sim::timing::Gpu gpu = host::chooseGpu(run.gpu, options.target);
    target = options.target.empty() ? gpu.target : target;
    multiprocessors = multiprocessors ? multiprocessors : uint32_t(gpu.multiprocessors);
  }
  host::Placement placement = host::place(run.device, target, 0, multiprocessors);
  std::cerr << placement.warning;
  host::Tuning tuning;
  if (options.output != "-" && std::filesystem::exists(options.output))
    tuning = host::readTuning(options.output);

  host::Job job = source.job(placement.target);
  job.options.tuned.clear();
  job.options.deferFallbacks = true;
  job.makesBinary = !placement.simulated;
  CompileResult untuned = host::compileCode(job);
  report(untuned.diagnostics, untuned.explanation);
  double best = measure(untuned, placement, run);

  std::string judge = placement.device->name();
  if (placement.simulated)
    judge =
        !host::targetOf(placement.target).traits.hasTimingModel
            ? "the simulator's counters, not a GPU"
            : "the estimate for " + host::chooseGpu(run.gpu, placement.target).name + ", not a GPU";
  const char *unit = placement.simulated ? " estimated microseconds" : " microseconds";
  std::cerr << std::fixed << std::setprecision(1);
  std::cerr << "note: tuning for " << placement.target << " by " << judge << "; untuned, " << best
            << unit << "\n";
  for (const KernelChoice &choice : untuned.choices) {
    StrategyFields winner = choice.candidates.front();
    for (size_t i = 1; i < std::min(candidates, choice.candidates.size()); ++i) {
      job.options.tuned[choice.key] = choice.candidates[i];
      if (double cost = measure(host::compileCode(job), placement, run); cost * leastGain < best)
        std::tie(best, winner) = std::pair(cost, choice.candidates[i]);
    }
    job.options.tuned[choice.key] = winner;
    tuning[choice.key] = {placement.target, choice.kind, choice.location, winner, judge};
    std::cerr << choice.location << ": note: with this " << choice.kind << " tuned, " << best
              << unit << "\n";
  }
  host::OutputFiles files;
  files.write(options.output, host::toJson(tuning));
  files.commit();
}

} // namespace heddle::cli
