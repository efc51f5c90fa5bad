#include "host/compile/Emit.h"

#include "host/compile/Compile.h"
#include "host/launch/Placement.h"
#include "host/library/Library.h"
#include "host/process/Files.h"
#include "host/process/Waiting.h"
#include "host/targets/nvidia/Fatbin.h"

#include "llvm/ADT/StringExtras.h"

#include <deque>

namespace fs = std::filesystem;

namespace heddle::host {

bool isText(std::string_view kind) { return levelToEmit(kind) != Level::Assembly || kind == "asm"; }

/// "model", for libmodel.so.2 or model.o.
static std::string nameOf(const fs::path &output) {
  fs::path file = output.filename();
  std::string name = file.string().substr(0, file.string().rfind(".so."));
  if (name == file)
    name = file.stem();
  return name.starts_with("lib") && name != "lib" && file.extension() != ".o" ? name.substr(3)
                                                                              : name;
}

/// In the order of a bundle, each once.
static std::vector<std::string> resolveTargets(const std::string &list) {
  llvm::SmallVector<llvm::StringRef> names;
  llvm::SplitString(list, names, ",");
  std::vector<std::string> asked, targets = knownTargets();
  for (llvm::StringRef name : names)
    asked.push_back(resolveTarget(name.trim()));
  if (asked.empty())
    return {targetToCompile({})};
  std::erase_if(targets, [&](const std::string &each) { return !llvm::is_contained(asked, each); });
  return targets;
}

static runtime::Bundle compileForEach(Job job, const std::vector<std::string> &targets,
                                      Emitted &emitted) {
  job.options.deferFallbacks = false;
  auto results = std::make_shared<std::vector<CompileResult>>(targets.size());
  std::deque<Worker> workers;
  for (size_t i = 0; i < targets.size(); ++i) {
    job.options.target = targets[i];
    workers.emplace_back([job, results, i] { (*results)[i] = compileCode(job); });
  }

  runtime::Bundle bundle;
  for (auto [worker, result] : llvm::zip_equal(workers, *results)) {
    worker.wait();
    emitted.warnings += result.diagnostics;
    emitted.explanation += result.explanation;
    bundle.targets.push_back(std::move(result.code));
  }
  for (const Target *target : allTargets())
    if (llvm::any_of(targets, [&](const std::string &each) { return &targetOf(each) == target; }))
      target->makePortable(bundle, job, emitted.warnings);
  return bundle;
}

Emitted emit(Job job, std::string_view kind, const std::string &targetList, const fs::path &output,
             const std::string &weights) {
  job.options.stopAfter = levelToEmit(kind);
  if (!weights.empty() && kind != "library" && kind != "object")
    refuseUsage("--weights is for a library or an object file");
  bool takesSeveral = !isText(kind) && kind != "binary";
  if (!takesSeveral && targetList.find(',') != std::string::npos)
    refuseUsage("--emit ", kind, " takes one target");
  std::vector<std::string> targets = resolveTargets(targetList);
  // Without a runtime there is no bundle, and an object file is the vendor's own.
  for (const std::string &target : targets)
    if (takesSeveral && !targetOf(target).traits.runs) {
      if (kind != "object" || targets.size() > 1 || !weights.empty())
        throw Failure(cannotRun(targetOf(target)));
      return emit(std::move(job), "binary", target, output, weights);
    }
  Emitted emitted;
  if (!takesSeveral) {
    job.options.target = targets.front();
    CompileResult result = compileSource(job);
    emitted = {result.levels[static_cast<size_t>(job.options.stopAfter)], "", result.diagnostics,
               result.explanation};
    finishCompilation(result, [&] {
      if (kind == "binary")
        emitted.bytes = targetOf(job).assemble(job, emitted.bytes, emitted.warnings);
      if (kind == "asm")
        emitted.bytes = targetOf(job).assemblyOf(job, emitted.bytes);
    });
    return emitted;
  }

  runtime::Bundle bundle = compileForEach(std::move(job), targets, emitted);
  if (kind == "fatbin") {
    emitted.bytes = writeFatbin(bundle);
    return emitted;
  }
  Interface interface = writeInterface(nameOf(output), bundle.targets.back().functions, weights);
  emitted.header = interface.header;
  emitted.bytes = wrapBundle(bundle, interface.source, kind == "library" ? output.filename() : "");
  return emitted;
}

void save(const Emitted &emitted, const fs::path &output) {
  OutputFiles files;
  files.write(output, emitted.bytes);
  // Nothing belongs beside a pipe or /dev/null.
  if (!emitted.header.empty() && output != "-" && !fs::is_other(output))
    files.write(output.parent_path() / (nameOf(output) + ".h"), emitted.header);
  files.commit();
}

} // namespace heddle::host
