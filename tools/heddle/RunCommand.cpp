#include "host/Compile.h"
#include "host/Environment.h"
#include "host/Estimator.h"
#include "host/Files.h"
#include "host/Placement.h"
#include "host/library/Elf.h"
#include "tools/heddle/Input.h"
#include "tools/heddle/Source.h"

#include <iostream>
#include <nlohmann/json.hpp>

namespace fs = std::filesystem;
using heddle::host::Status;

namespace heddle::cli {

using Outputs = std::vector<std::pair<std::string, Input>>;

static runtime::Bundle compileFor(const Source &source, const host::Placement &placement,
                                  const host::Checks &checks) {
  host::Job job = source.job(placement.target);
  job.timeoutSeconds = checks.options.timeoutSeconds;
  job.options.deferFallbacks = true;
  job.makesBinary = !placement.simulated;
  CompileResult result = host::compileCached(job);
  source.report(result.diagnostics, result.explanation);
  return {{std::move(result.code)}};
}

/// With no target, the device picks among a library's.
static void keepTarget(runtime::Bundle &bundle, const std::string &target,
                       const std::string &name) {
  std::string held;
  for (const runtime::TargetCode &code : bundle.targets)
    held += (held.empty() ? "" : ", ") + code.target;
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
    host::refuse({}, "a tensor program takes no --grid, --block or --shared", Status::Usage);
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
    Input output = typedArray(function.results[i].type, host::scalarTypeOf(function.results[i]));
    output.array->shape = results[i].shape;
    output.array->data = std::move(results[i].onHost);
    outputs.emplace_back("result" + std::to_string(i), std::move(output));
  }
  for (size_t i = 0; i < inputs.size() && (function.takesGrid || function.results.empty()); ++i)
    if (inputs[i].array)
      outputs.emplace_back("arg" + std::to_string(i), std::move(inputs[i]));
  return outputs;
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
      files.write("-", name + ": " + summarize(*output.array, output.element) + "\n");
    else
      files.write(folder / (name + ".npy"), toNpy(*output.array));
  }
  run.profile.finish(files);
  files.commit();
}

void runCommand(const SourceOptions &options, const RunOptions &run) {
  if (options.target.find(',') != std::string::npos)
    host::refuse({}, "`heddle run` takes one target", Status::Usage);
  if (!run.statsFile.empty() && run.device != "auto" && run.device != "sim")
    host::refuse({}, "--stats needs the simulator", Status::Usage);
  if (run.estimates && run.device != "auto" && run.device != "sim")
    host::refuse({}, "`heddle time` needs no GPU; leave out --device", Status::Usage);

  run.profile.start(options.file);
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
      host::refuse(source.name + ":1:1",
                   source.isPtx ? "a PTX file needs --block" : "LLVM IR needs --block",
                   Status::Usage);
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
    bool runs = run.runsToo || checks.options.check || checks.printsBuffers ||
                !run.profile.traceFile.empty();
    checks.estimator = std::make_shared<host::Estimator>(host::Estimator::Settings{
        .gpu = run.gpu, .runs = runs ? Runs::All : Runs::None, .followsSimulator = true});
  }
  bool needsSimulator =
      !run.statsFile.empty() || run.profile.byLine || run.estimates || source.isLlvmIr;
  host::Placement placement = host::place(
      needsSimulator && run.device == "auto" ? "sim" : run.device, target, 0, multiprocessors);
  std::cerr << placement.warning;
  checks.options.multiprocessors = placement.multiprocessors;
  checks.applyTo(*placement.device);
  if (!source.isPtx && !source.isLlvmIr && !source.isLibrary)
    bundle = compileFor(source, placement, checks);

  std::unique_ptr<runtime::Program> program =
      host::load(*placement.device, std::move(bundle), options.explain);
  const runtime::Function *function = nullptr;
  if (Status found = program->findFunction(options.compiler.entry, function); found.failed())
    throw host::Failure({found.code, source.name + ":1:1: " + found.message});
  std::vector<Input> inputs = readInputs(*function, run.inputs);

  if (run.device == "auto" && !run.estimates)
    std::cerr << "note: running " << program->target() << " code on the "
              << placement.device->name() << "\n";
  Outputs outputs = launch(*program, *function, inputs, run, checks);
  if (run.profile.byLine || run.estimates)
    outputs.clear();
  writeResults(outputs, options.output, run, checks.estimator.get());
}

} // namespace heddle::cli
