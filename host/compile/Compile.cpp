#include "host/compile/Compile.h"

#include "host/compile/Cache.h"
#include "host/compile/Recovery.h"
#include "host/compile/Tuning.h"
#include "host/launch/Checks.h"
#include "host/process/Environment.h"
#include "host/process/Waiting.h"
#include "simulator/Simulator.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

namespace fs = std::filesystem;
using heddle::runtime::Parameter;

namespace heddle::host {

Level levelToEmit(std::string_view kind) {
  if (kind == "tile")
    return Level::Tile;
  if (kind == "thread")
    return Level::Thread;
  if (kind == "llvm")
    return Level::LLVM;
  if (llvm::is_contained<std::string_view>({"asm", "binary", "library", "object", "fatbin"}, kind))
    return Level::Assembly;
  refuseUsage("unknown output kind '", kind,
              "'; emit one of library, object, tile, thread, llvm, asm, binary and fatbin");
}

static void dump(const fs::path &folder, std::string_view source, const std::string &fileName,
                 const CompileOptions &options, const CompileResult &result) {
  // One kernel has many specialisations and configurations, which must not overwrite each other.
  uint64_t hash = llvm::xxh3_64bits(std::string(source) + llvm::join(result.levels, ""));
  std::string stem = fs::path(fileName).stem().string() + "." + options.target + "." +
                     llvm::utohexstr(hash >> 32, /*LowerCase=*/true, 8);
  std::error_code reportedBelow;
  fs::create_directories(folder, reportedBelow);
  auto save = [&](std::string_view extension, std::string_view text) {
    fs::path path = folder / (stem + std::string(extension));
    if (!text.empty() && !(std::ofstream(path) << text << std::flush))
      refuse({}, "cannot write " + path.string() + ", where HEDDLE_DUMP points");
  };
  save(".input.mlir", source);
  std::array<std::string_view, 4> extensions = {".tile.mlir", ".thread.mlir", ".ll",
                                                targetOf(options.target).traits.extension};
  // Where an image's text is LLVM IR, it takes the place of that level.
  for (auto [extension, text] : llvm::zip_equal(extensions, result.levels))
    save(extension, text);
}

void addTools(Job &job, const std::string &tritonPackage) {
  std::vector<std::string> packages;
  if (!tritonPackage.empty())
    packages.push_back(tritonPackage);
  else
    for (const fs::path &folder : packageFolders())
      packages.push_back(folder / "triton");
  for (const Target *target : allTargets())
    target->findTools(job, packages);
}

void addEnvironment(Job &job, const std::string &tritonPackage) {
  llvm::append_range(job.options.disabled, environmentList("HEDDLE_DISABLE"));
  if (std::string file = environmentVariable("HEDDLE_TUNING"); !file.empty())
    for (const auto &[key, kernel] : readTuning(file))
      job.options.tuned[key] = kernel.strategy;
  addProbes(job.options);
  addTools(job, tritonPackage);
  job.timeoutSeconds = environmentTimeout();
}

std::string stampOfTools(const Job &job) {
  std::string stamp;
  for (const auto &[name, path] : job.options.libraries)
    stamp += stampOf(path);
  for (const auto &[name, paths] : job.assemblers)
    for (const std::string &path : paths)
      stamp += stampOf(path);
  return stamp;
}

bool isInspected() {
  return !environmentVariable("HEDDLE_DUMP").empty() || environmentFlag("HEDDLE_TIME_PASSES") ||
         !environmentList("HEDDLE_PRINT_IR_AFTER").empty();
}

static std::vector<std::string> passesToPrint(const Job &job) {
  std::vector<std::string> names = environmentList("HEDDLE_PRINT_IR_AFTER");
  for (const std::string &name : names)
    if (name != "all" && !passNames(job.options.target, targetOf(job).backend).contains(name))
      refuseUsage("no pass '", name, "' runs for ", job.options.target,
                  "; --time-passes lists those that do, and 'all' stands for them all");
  return names;
}

CompileResult compileSource(Job job) {
  std::string dumpFolder = environmentVariable("HEDDLE_DUMP");
  CompileOptions options = job.options;
  options.keepLevels |= !dumpFolder.empty();
  options.printIrAfter = passesToPrint(job);
  options.timePasses = environmentFlag("HEDDLE_TIME_PASSES");
  CompileResult result = recovering(job, [options](const Job &own) {
    return compile(own.source, own.fileName, options, targetOf(own).backend, isInterrupted);
  });
  if (!dumpFolder.empty())
    dump(dumpFolder, job.source, job.fileName, options, result);
  check({result.status, result.diagnostics});
  job.options.keepLevels = false;
  if (llvm::any_of(result.code.images, [](const runtime::Image &image) { return image.deferred; }))
    result.code.recipe = encode(job);
  return result;
}

void addImage(CompileResult &result, const Job &job, std::string text) {
  if (result.kernels.empty())
    return;
  const Target &target = targetOf(job);
  runtime::Image &image = result.code.images.front();
  image = {job.fileName + std::string(target.traits.extension), std::move(text)};
  finishCompilation(result, [&] {
    if (job.makesBinary)
      image.binary = target.assembleForDriver(job, image.text, result.diagnostics);
  });
}

CompileResult compileCode(const Job &job) {
  CompileResult result = compileSource(job);
  addImage(result, job, result.levels.back());
  return result;
}

CompileResult compileCached(const Job &job) {
  using nlohmann::json;
  std::string key = encode(job) + stampOfTools(job);
  CompileResult result;
  if (auto entry = readCache(key); entry && !isInspected()) {
    json fields = json::from_cbor(*entry);
    result.code = std::move(decodeBundle(fields["bundle"].get<std::string>()).targets.at(0));
    result.diagnostics = fields["diagnostics"];
    result.explanation = fields["explanation"];
    for (const json &kernel : fields["kernels"])
      result.kernels.push_back({.name = kernel[0],
                                .block = kernel[1].get<std::array<uint32_t, 3>>(),
                                .dynamicSharedBytes = kernel[2]});
    return result;
  }
  result = compileCode(job);
  json fields = {{"bundle", encode(runtime::Bundle{{result.code}})},
                 {"diagnostics", result.diagnostics},
                 {"explanation", result.explanation}};
  for (const plan::KernelInfo &kernel : result.kernels)
    if (kernel.block)
      fields["kernels"].push_back({kernel.name, *kernel.block, kernel.dynamicSharedBytes});
  std::string entry;
  json::to_cbor(fields, entry);
  writeCache(key, entry);
  return result;
}

Job jobOfVariant(const runtime::TargetCode &code, const std::string &kernel) {
  Job job = decodeJob(code.recipe);
  job.options.onlyKernel = kernel;
  job.timeoutSeconds = environmentTimeout();
  return job;
}

static Status compileDeferred(const Announce &announce, const runtime::TargetCode &code,
                              const std::string &kernel, runtime::LateKernel &late) try {
  if (announce)
    HEDDLE_PROPAGATE(announce(kernel));
  Job job = jobOfVariant(code, kernel);
  CompileResult result = compileCached(job);
  if (environmentFlag("HEDDLE_EXPLAIN"))
    std::cerr << job.fileName << ":1:1: note: this launch takes the variant '" << kernel
              << "', to which only the following notes apply\n"
              << result.explanation;
  if (result.kernels.size() != 1 || result.kernels[0].name != kernel)
    refuse(job.fileName + ":1:1", "a launch needs the kernel '" + kernel + "', which is missing");
  late = {result.code.images.front(), result.kernels[0].block.value(),
          result.kernels[0].dynamicSharedBytes};
  return {};
} catch (const Failure &failure) {
  return {failure.code, failure.what()};
}

std::unique_ptr<runtime::Program> load(runtime::Device &device, runtime::Bundle bundle,
                                       Announce announce) {
  if (const Target &target = targetOf(bundle.targets.empty() ? "" : bundle.targets[0].target);
      !target.traits.runs)
    throw Failure(cannotRun(target));
  std::unique_ptr<runtime::Program> program;
  check(runtime::Program::load(device, std::move(bundle), program,
                               {std::bind_front(compileDeferred, std::move(announce))}));
  return program;
}

runtime::Bundle decodeBundle(std::string_view bytes) {
  runtime::Bundle bundle;
  check(decode(bytes, bundle));
  return bundle;
}

runtime::Bundle withEveryVariant(runtime::Bundle bundle) {
  for (runtime::TargetCode &code : bundle.targets) {
    if (code.recipe.empty())
      continue;
    Job job = decodeJob(code.recipe);
    job.options.deferFallbacks = false;
    code = compileCached(job).code;
  }
  return bundle;
}

static Parameter describe(const sim::EntryPoint::Parameter &parameter,
                          const std::string &fileName) {
  Parameter declared{.location = concat(fileName, ":", parameter.line, ":1")};
  std::string width = std::to_string(8 * parameter.bytes);
  // A small structure is an array of bytes, which is as good as an integer of its size.
  bool isFloat = parameter.type == "f" + width;
  bool isInteger = parameter.type == "u" + width || parameter.type == "s" + width;
  declared.type = (isFloat ? "f" : isInteger ? "i" : "b") + width;
  if (parameter.bytes == sizeof(uint64_t) && !isFloat)
    declared.kind = Parameter::ScalarOrPointer;
  return declared;
}

static runtime::Bundle bundleText(const std::string &text, const std::string &fileName,
                                  std::string_view target, decltype(sim::describePtx) read) {
  runtime::TargetCode code{.images = {{fileName, text}}};
  std::vector<sim::EntryPoint> entries;
  check(read({target, fileName, text}, code.target, entries));
  std::string obstacle;
  for (const sim::EntryPoint &entry : entries) {
    // A kernel's line is not known, but its first parameter is on that line or the next.
    uint32_t line = entry.parameters.empty() ? 1 : entry.parameters.front().line;
    runtime::Function function{entry.name, concat(fileName, ":", line, ":1")};
    plan::KernelInfo kernel{entry.name, entry.name};
    for (const sim::EntryPoint::Parameter &parameter : entry.parameters) {
      Parameter declared = describe(parameter, fileName);
      if (!runtime::findElementType(declared.type)) {
        obstacle = runtime::errorAt(declared.location, "a parameter of ", parameter.bytes,
                                    " bytes cannot be passed");
        break;
      }
      function.parameters.push_back(declared);
      kernel.parameterBytes.push_back(parameter.bytes);
    }
    // A variant that takes tensor maps must not keep the file's other kernels from running.
    if (function.parameters.size() != entry.parameters.size())
      continue;
    plan::StepWriter(function).passThrough(kernel);
    code.functions.push_back(std::move(function));
  }
  if (code.functions.empty() && !obstacle.empty())
    throw Failure({Status::Refused, obstacle});
  return {{std::move(code)}};
}

runtime::Bundle bundlePtx(const std::string &ptx, const std::string &fileName) {
  return bundleText(ptx, fileName, {}, sim::describePtx);
}

runtime::Bundle bundleLlvmIr(const std::string &text, const std::string &fileName,
                             std::string_view target) {
  return bundleText(text, fileName, target, sim::describeLlvmIr);
}

} // namespace heddle::host
