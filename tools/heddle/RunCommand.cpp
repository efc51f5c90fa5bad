#include "host/Compile.h"
#include "host/Environment.h"
#include "host/Placement.h"
#include "runtime/Program.h"
#include "tools/heddle/Files.h"
#include "tools/heddle/Input.h"
#include "tools/heddle/Source.h"

#include <iostream>
#include <nlohmann/json.hpp>

namespace fs = std::filesystem;
using heddle::host::Status;

namespace heddle::cli {

static runtime::Bundle compileFor(const Source &source, const host::Placement &placement) {
  CompileResult result = source.compile(placement.target, Level::Assembly);
  runtime::Image image{source.name + ".ptx", result.levels.back()};
  if (!placement.simulated && !host::findToolkit().ptxas.empty())
    image.binary = source.assemble(image.text, placement.target);
  return host::bundleCompiled(result.kernels, placement.target, std::move(image));
}

static std::vector<Input> readInputs(const runtime::Function &function,
                                     const std::vector<std::string> &texts) {
  if (texts.size() != function.parameters.size())
    host::refuse(function.location, "'" + function.name + "' needs one --input for each of its " +
                                        std::to_string(function.parameters.size()) +
                                        " parameters, but got " + std::to_string(texts.size()));
  std::vector<Input> inputs;
  inputs.reserve(texts.size());
  for (size_t i = 0; i < texts.size(); ++i)
    inputs.push_back(readInput(texts[i], function.parameters[i], i));
  return inputs;
}

static std::array<uint32_t, 3> in3d(std::vector<uint32_t> extents) {
  extents.resize(3, 1);
  return {extents[0], extents[1], extents[2]};
}

static void launch(const runtime::Program &program, const runtime::Function &function,
                   std::vector<Input> &inputs, const RunOptions &run, const host::Checks &checks) {
  std::vector<runtime::Argument> arguments;
  for (Input &input : inputs) {
    if (!input.array) {
      arguments.push_back({input.bits});
      continue;
    }
    auto address = reinterpret_cast<uint64_t>(input.array->data.data());
    arguments.push_back(
        {address, input.array->shape, address, input.array->data.size(), /*needsCopy=*/true});
  }
  runtime::Call call{
      .arguments = arguments, .grid = in3d(run.grid), .sharedBytes = run.sharedBytes};
  if (!run.block.empty())
    call.block = in3d(run.block);
  Status status = program.callWithCopies(function, call);
  for (const std::string &warning : checks.takeWarnings())
    std::cerr << warning;
  host::check(status);
}

static void writeResults(const std::vector<Input> &inputs, const fs::path &folder,
                         const std::string &statsFile) {
  OutputFiles files;
  if (!folder.empty())
    fs::create_directories(folder);
  if (!statsFile.empty()) {
    nlohmann::ordered_json stats;
    for (const auto &[name, count] : host::simulatorCounters())
      stats[name] = count;
    files.write(statsFile, stats.dump(2) + "\n");
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Array> &array = inputs[i].array;
    std::string name = "arg" + std::to_string(i);
    if (array && folder.empty())
      files.write("-", name + ": " + summarize(*array, inputs[i].element) + "\n");
    else if (array)
      files.write(folder / (name + ".npy"), toNpy(*array));
  }
  files.commit();
}

void runCommand(const SourceOptions &options, const RunOptions &run) {
  if (options.target.find(',') != std::string::npos)
    host::refuse({}, "`heddle run` takes one target", Status::Usage);
  if (!run.statsFile.empty() && run.device != "auto" && run.device != "sim")
    host::refuse({}, "--stats needs the simulator", Status::Usage);
  std::string target = host::requestedTarget(options.target);

  Source source(options);
  runtime::Bundle bundle;
  if (source.isPtx) {
    if (run.block.empty())
      host::refuse(source.name + ":1:1", "a PTX file needs --block", Status::Usage);
    bundle = host::bundlePtx(source.text, source.name);
    target = bundle.targets.front().target;
  }
  host::Placement placement = host::place(run.statsFile.empty() ? run.device : "sim", target);
  host::Checks checks = run.checks;
  checks.applyTo(*placement.device);
  if (!source.isPtx)
    bundle = compileFor(source, placement);

  std::unique_ptr<runtime::Program> program;
  host::check(runtime::Program::load(*placement.device, std::move(bundle), program));
  const runtime::Function *function = nullptr;
  if (Status found = program->findFunction(run.entry, function); found.failed())
    throw host::Failure({found.code, source.name + ":1:1: " + found.message});
  std::vector<Input> inputs = readInputs(*function, run.inputs);

  if (run.device == "auto")
    std::cerr << "note: running " << placement.target << " code on the " << placement.device->name()
              << "\n";
  launch(*program, *function, inputs, run, checks);
  writeResults(inputs, options.output, run.statsFile);
}

} // namespace heddle::cli
