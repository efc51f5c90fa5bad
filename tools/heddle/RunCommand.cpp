#include "host/compile/Compile.h"
#include "host/launch/Placement.h"
#include "host/library/Library.h"
#include "host/process/Environment.h"
#include "host/process/Files.h"
#include "host/profiler/Recorder.h"
#include "tools/heddle/Commands.h"
#include "tools/heddle/Input.h"

#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>

namespace fs = std::filesystem;
using heddle::host::refuseUsage;
using heddle::host::Status;

namespace heddle::cli {

using Outputs = std::vector<std::pair<std::string, Array>>;

static runtime::Bundle compileFor(const Source &source, const host::Placement &placement,
                                  const host::Checks &checks) {
  host::Job job = source.job(placement.target);
  job.timeoutSeconds = checks.options.timeoutSeconds;
  job.options.deferFallbacks = true;
  job.makesBinary = !placement.simulated;
  CompileResult result = host::compileCached(job);
  report(result.diagnostics, result.explanation);
  return {{std::move(result.code)}};
}

/// With no target, the device picks among a library's.
static void keepTarget(runtime::Bundle &bundle, const std::string &target,
                       const std::string &name) {
  std::string held = runtime::listNames(bundle.targets, &runtime::TargetCode::target);
  if (!target.empty())
    std::erase_if(bundle.targets, [&](const auto &code) { return code.target != target; });
  if (bundle.targets.empty())
    host::refuse(name + ":1:1", "the library has code for " + held + ", not " + target);
}

static std::array<uint32_t, 3> in3d(std::vector<uint32_t> extents) {
  extents.resize(3, 1);
  return {extents[0], extents[1], extents[2]};
}

/// Gives the arrays to show, by name: a tensor program's results, or a kernel's arguments.
static Outputs launch(const runtime::Program &program, const runtime::Function &function,
                      std::vector<Input> &inputs, const RunOptions &run,
                      const host::Checks &checks) {
  std::vector<runtime::Argument> arguments = argumentsOf(inputs);
  if (!function.takesGrid && (!run.grid.empty() || !run.block.empty() || run.sharedBytes))
    refuseUsage("a tensor program takes no --grid, --block or --shared");
  std::vector<runtime::Result> results(function.results.size(), {.needsCopy = true});
  runtime::Call call{.arguments = arguments,
                     .grid = in3d(run.grid),
                     .sharedBytes = run.sharedBytes,
                     .results = results};
  checks.watch(function, call);
  if (!run.block.empty())
    call.block = in3d(run.block);
  std::vector<const std::string *> notes;
  call.notes = &notes;
  Status status = program.callWithCopies(function, call);
  if (!notes.empty())
    std::cerr << *notes.front();
  for (const std::string &warning : checks.takeWarnings())
    std::cerr << warning;
  host::check(status);

  Outputs outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    Array output = typedArray(host::elementOf(function.results[i]), results[i].shape);
    output.data = std::move(results[i].onHost);
    outputs.emplace_back("result" + std::to_string(i), std::move(output));
  }
  for (size_t i = 0; i < inputs.size() && (function.takesGrid || function.results.empty()); ++i)
    if (auto *array = std::get_if<Array>(&inputs[i]))
      outputs.emplace_back("arg" + std::to_string(i), std::move(*array));
  return outputs;
}

/// The name comes from a location in the program, and may be of anything or of nothing.
static std::string readSource(const std::string &path) {
  std::ostringstream text;
  if (std::error_code absent; fs::is_regular_file(path, absent))
    text << std::ifstream(path).rdbuf();
  return text.str();
}

static void writeProfile(host::OutputFiles &files, const RunOptions &run) {
  if (run.profiles) {
    host::ProfileReport profile = host::reportProfile(host::recorder().takeProfiles(), readSource);
    if (!run.pageFile.empty())
      files.write(run.pageFile, profile.page);
    if (run.pageFile != "-")
      files.write("-", profile.table);
  } else if (!run.traceFile.empty()) {
    host::TraceReport trace = host::recorder().takeTrace();
    files.write(run.traceFile, trace.json);
    std::cerr << trace.notes;
  }
}

static void writeResults(const Outputs &outputs, const fs::path &folder, const RunOptions &run,
                         const host::Estimator *estimator) {
  host::OutputFiles files;
  if (!folder.empty())
    fs::create_directories(folder);
  if (estimator) {
    if (!run.statsFile.empty())
      files.write(run.statsFile, estimator->json());
    if (run.statsFile != "-")
      files.write("-", estimator->report());
  } else if (!run.statsFile.empty()) {
    nlohmann::ordered_json stats;
    for (const auto &[name, count] : host::simulatorCounters())
      stats[name] = count;
    files.write(run.statsFile, stats.dump(2) + "\n");
  }
  for (const auto &[name, output] : outputs) {
    if (folder.empty())
      files.write("-", name + ": " + summarize(output) + "\n");
    else
      files.write(folder / (name + ".npy"), toNpy(output));
  }
  writeProfile(files, run);
  files.commit();
}

void runCommand(const SourceOptions &options, const RunOptions &run) {
  if (options.target.find(',') != std::string::npos)
    refuseUsage("`heddle run` takes one target");
  if (!run.statsFile.empty() && run.device != "auto" && run.device != "sim")
    refuseUsage("--stats needs the simulator");
  if (run.estimates && run.device != "auto" && run.device != "sim")
    refuseUsage("`heddle time` needs no GPU; leave out --device");
  if (run.profiles && options.file.ends_with(".py"))
    refuseUsage("to profile a script, run `HEDDLE_DEVICE=sim HEDDLE_PROFILE=profile.html python ",
                options.file, "`");

  if (run.profiles)
    host::recorder().probes = Probes::Layouts;
  else if (!run.traceFile.empty())
    host::recorder().probes = run.tracesLoops ? Probes::Loops : Probes::Scopes;
  Source source(options);
  std::string target =
      options.target.empty() ? host::environmentVariable("HEDDLE_TARGET") : options.target;
  if (options.target.empty() && !run.gpu.empty())
    target = host::chooseGpu(run.gpu, {}).target;
  // The simulator names the file in its refusal of a target.
  if (!source.isLlvmIr)
    target = host::requestedTarget(target);
  runtime::Bundle bundle;
  if (source.isPtx || source.isLlvmIr) {
    if (run.block.empty())
      throw host::Failure(runtime::misuse(
          source.name + ":1:1", source.isPtx ? "a PTX file" : "LLVM IR", " needs --block"));
    bundle = source.isPtx ? host::bundlePtx(source.text, source.name)
                          : host::bundleLlvmIr(source.text, source.name, target);
    target = bundle.targets.front().target;
  }
  if (source.isLibrary) {
    bundle = host::unwrapBundle(source.text, source.name);
    keepTarget(bundle, target, source.name);
  }
  host::Checks checks = run.checks;
  checks.gpu = run.gpu;
  uint32_t multiprocessors = run.multiprocessors;
  if (run.estimates || !run.gpu.empty()) {
    sim::timing::Gpu gpu = host::chooseGpu(
        run.gpu, source.isLibrary && target.empty() ? bundle.targets.back().target : target);
    target = target.empty() ? gpu.target : target;
    multiprocessors = multiprocessors ? multiprocessors : uint32_t(gpu.multiprocessors);
  }
  if (run.estimates) {
    using Runs = host::Estimator::Runs;
    // Only a launch that is made can be checked or traced.
    bool runs =
        run.runsToo || checks.options.check || checks.printsBuffers || !run.traceFile.empty();
    checks.estimator = std::make_shared<host::Estimator>(host::Estimator::Settings{
        .gpu = run.gpu, .runs = runs ? Runs::All : Runs::None, .followsSimulator = true});
  }
  bool needsSimulator = !run.statsFile.empty() || run.profiles || run.estimates || source.isLlvmIr;
  host::Placement placement = host::place(
      needsSimulator && run.device == "auto" ? "sim" : run.device, target, 0, multiprocessors);
  std::cerr << placement.warning;
  checks.options.multiprocessors = placement.multiprocessors;
  checks.applyTo(*placement.device);
  if (!source.isPtx && !source.isLlvmIr && !source.isLibrary)
    bundle = compileFor(source, placement, checks);

  std::unique_ptr<runtime::Program> program = host::load(*placement.device, std::move(bundle));
  const runtime::Function *function = nullptr;
  if (Status found = program->findFunction(options.compiler.entry, function); found.failed())
    throw host::Failure({found.code, source.name + ":1:1: " + found.message});
  std::vector<Input> inputs = readInputs(*function, run.inputs);

  if (run.device == "auto" && !run.estimates)
    std::cerr << "note: running " << program->code.target << " code on the "
              << placement.device->name() << "\n";
  Outputs outputs = launch(*program, *function, inputs, run, checks);
  if (run.profiles || run.estimates)
    outputs.clear();
  writeResults(outputs, options.output, run, checks.estimator.get());
}

} // namespace heddle::cli
