// The subcommands of `heddle`. Each throws `host::Failure`.
#pragma once

#include "compiler/driver/Compiler.h"
#include "host/Checks.h"
#include "runtime/Bundle.h"
#include "tools/heddle/Profile.h"

namespace heddle::cli {

/// What `compile` and `run` both take.
struct SourceOptions {
  std::string file;
  std::string target;
  std::string output;
  std::string tuningFile;
  CompileOptions compiler;
  bool explain = false;
};

struct RunOptions {
  std::string device = "auto";
  std::vector<std::string> inputs;
  /// Up to three extents each, or none.
  std::vector<uint32_t> grid, block;
  uint32_t sharedBytes = 0;
  uint32_t multiprocessors = 0;
  std::string statsFile;
  /// The one to estimate for.
  std::string gpu;
  /// For `time`, which may make the launches as well.
  bool estimates = false;
  bool runsToo = false;
  host::Checks checks;
  ProfileOptions profile;
};

void compileCommand(const SourceOptions &options, const std::string &kind,
                    const std::string &weights);
/// Also `time` and `profile`.
void runCommand(const SourceOptions &options, const RunOptions &run);
/// Tries at most that many strategies for each kernel.
void tuneCommand(const SourceOptions &options, const RunOptions &run, size_t candidates);

} // namespace heddle::cli
