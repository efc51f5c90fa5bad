// The subcommands of `heddle`. Each throws `host::Failure`.
#pragma once

#include "host/compile/Job.h"
#include "host/launch/Checks.h"

namespace heddle::cli {

/// What every command takes.
struct SourceOptions {
  std::string file;
  std::string target;
  std::string output;
  CompileOptions compiler;
};

/// The FILE of a command.
struct Source {
  /// Reads the file.
  explicit Source(const SourceOptions &options);
  host::Job job(const std::string &target) const;

  /// The name is for messages.
  std::string name, text;
  bool isLibrary, isPtx, isLlvmIr;
  const CompileOptions &compiler;
};

/// Prints warnings and, if asked, the explanation.
void report(const std::string &warnings, const std::string &explanation);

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
  /// For `profile`, which prints its table in place of the program's results.
  bool profiles = false;
  std::string pageFile, traceFile;
  bool tracesLoops = false;
};

void compileCommand(const SourceOptions &options, const std::string &kind,
                    const std::string &weights);
/// Also `time` and `profile`.
void runCommand(const SourceOptions &options, const RunOptions &run);
/// Tries at most that many strategies for each kernel.
void tuneCommand(const SourceOptions &options, const RunOptions &run, size_t candidates);

} // namespace heddle::cli
