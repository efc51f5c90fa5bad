#include "host/Compile.h"

#include "compiler/plan/KernelPlan.h"
#include "host/Environment.h"
#include "host/ScalarType.h"
#include "simulator/Simulator.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

#include <fstream>

namespace fs = std::filesystem;
using heddle::plan::KernelSignature;
using heddle::runtime::Parameter;

namespace heddle::host {

std::string resolveTarget(std::string_view name) {
  if (std::optional<std::string> target = canonicalTarget(name))
    return *target;
  std::string known = "; the targets are " + llvm::join(knownTargets(), ", ");
  if (name.starts_with("gfx"))
    refuse({}, "AMD targets such as '" + std::string(name) + "' are not supported yet" + known);
  refuse({}, "unknown target '" + std::string(name) + "'" + known, Status::Usage);
}

Level levelToEmit(std::string_view kind) {
  if (kind == "tile")
    return Level::Tile;
  if (kind == "thread")
    return Level::Thread;
  if (kind == "llvm")
    return Level::LLVM;
  if (kind == "asm" || kind == "binary")
    return Level::Assembly;
  std::string choices = "; emit one of tile, thread, llvm, asm and binary";
  if (kind == "library" || kind == "object" || kind == "fatbin")
    refuse({}, "the output kind '" + std::string(kind) + "' is not supported yet" + choices);
  refuse({}, "unknown output kind '" + std::string(kind) + "'" + choices, Status::Usage);
}

static void dump(const fs::path &folder, std::string_view source, const std::string &fileName,
                 const CompileOptions &options, const CompileResult &result) {
  // One kernel has many specialisations and configurations, which must not overwrite each other.
  uint64_t hash = llvm::xxh3_64bits(std::string(source) + llvm::join(result.levels, ""));
  std::string stem = fs::path(fileName).stem().string() + "." + options.target + "." +
                     llvm::utohexstr(hash >> 32, /*LowerCase=*/true, 8);
  std::error_code reportedBelow;
  fs::create_directories(folder, reportedBelow);
  auto save = [&](const char *extension, std::string_view text) {
    fs::path path = folder / (stem + extension);
    if (!text.empty() && !(std::ofstream(path) << text << std::flush))
      refuse({}, "cannot write " + path.string() + ", where HEDDLE_DUMP points");
  };
  save(".input.mlir", source);
  std::array extensions = {".tile.mlir", ".thread.mlir", ".ll", ".ptx"};
  for (size_t level = 0; level < extensions.size(); ++level)
    save(extensions[level], result.levels[level]);
}

CompileResult compileSource(std::string_view source, const std::string &fileName,
                            CompileOptions options) {
  std::string dumpFolder = environmentVariable("HEDDLE_DUMP");
  options.keepLevels |= !dumpFolder.empty();
  CompileResult result = compile(source, fileName, options);
  if (!dumpFolder.empty())
    dump(dumpFolder, source, fileName, options, result);
  if (result.status != CompileResult::Status::Success)
    throw Failure(
        {result.status == CompileResult::Status::Refused ? Status::Refused : Status::Internal,
         result.diagnostics});
  return result;
}

static KernelSignature::Parameter describe(const KernelParameter &parameter) {
  Parameter declared{Parameter::Pointer, parameter.type, {}, parameter.location};
  uint32_t bytes = sizeof(uint64_t);
  if (parameter.shape) {
    declared.kind = Parameter::ShapedArray;
    declared.shape = *parameter.shape;
  } else if (!parameter.isArray) {
    declared.kind = Parameter::Scalar;
    bytes = scalarTypeOf(declared).bytes;
  }
  return {declared, bytes, parameter.divisibility};
}

runtime::Bundle bundleCompiled(std::span<const CompiledKernel> kernels, const std::string &target,
                               runtime::Image image) {
  std::vector<KernelSignature> signatures;
  for (const CompiledKernel &kernel : kernels) {
    signatures.push_back(
        {kernel.name, kernel.symbol, kernel.location, {}, kernel.block, kernel.dynamicSharedBytes});
    for (const KernelParameter &parameter : kernel.parameters)
      signatures.back().parameters.push_back(describe(parameter));
  }
  return plan::bundleKernels(target, std::move(image), signatures);
}

static KernelSignature::Parameter describe(const sim::EntryPoint::Parameter &parameter,
                                           const std::string &fileName) {
  Parameter declared{.location = fileName + ":" + std::to_string(parameter.line) + ":1"};
  std::string width = std::to_string(8 * parameter.bytes);
  // A small structure is an array of bytes, which is as good as an integer of its size.
  bool isFloat = parameter.type == "f" + width;
  bool isInteger = parameter.type == "u" + width || parameter.type == "s" + width;
  declared.type = (isFloat ? "f" : isInteger ? "i" : "b") + width;
  if (!findScalarType(declared.type))
    refuse(declared.location,
           "a parameter of " + std::to_string(parameter.bytes) + " bytes cannot be passed");
  if (parameter.bytes == sizeof(uint64_t) && !isFloat)
    declared.kind = Parameter::ScalarOrPointer;
  return {declared, parameter.bytes};
}

runtime::Bundle bundlePtx(const std::string &ptx, const std::string &fileName) {
  std::string target;
  std::vector<sim::EntryPoint> entries;
  check(sim::describePtx({.name = fileName, .text = ptx}, target, entries));
  std::vector<KernelSignature> signatures;
  for (const sim::EntryPoint &entry : entries) {
    // A kernel's line is not known, but its first parameter is on that line or the next.
    uint32_t line = entry.parameters.empty() ? 1 : entry.parameters.front().line;
    signatures.push_back({entry.name, entry.name, fileName + ":" + std::to_string(line) + ":1"});
    for (const sim::EntryPoint::Parameter &parameter : entry.parameters)
      signatures.back().parameters.push_back(describe(parameter, fileName));
  }
  return plan::bundleKernels(target, {fileName, ptx}, signatures);
}

} // namespace heddle::host
