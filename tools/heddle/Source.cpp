#include "tools/heddle/Source.h"

#include "host/Compile.h"
#include "host/Environment.h"
#include "host/Files.h"
#include "host/Tuning.h"

#include <iostream>
#include <sstream>

namespace heddle::cli {

/// Whether a line's first word is `word`. No line of MLIR starts like PTX's or LLVM IR's header.
static bool hasLineStarting(const std::string &text, std::string_view word) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines >> std::ws, line);)
    if (line.starts_with(word))
      return true;
  return false;
}

Source::Source(const SourceOptions &options)
    : name(options.file == "-" ? "<stdin>" : options.file),
      text(host::readFile(options.file, name + ":1:1")), isLibrary(text.starts_with("\177ELF")),
      isPtx(!isLibrary && (name.ends_with(".ptx") || hasLineStarting(text, ".version"))),
      isLlvmIr(!isLibrary && (name.ends_with(".ll") || hasLineStarting(text, "target triple"))),
      options(options) {}

host::Job Source::job(const std::string &target) const {
  host::Job job{text, name, options.compiler};
  job.options.target = target;
  host::addEnvironment(job);
  if (!options.tuningFile.empty())
    job.options.tuned = host::strategiesIn(host::readTuning(options.tuningFile));
  return job;
}

void Source::report(const std::string &warnings, const std::string &explanation) const {
  std::cerr << warnings;
  if (options.explain || host::environmentFlag("HEDDLE_EXPLAIN"))
    std::cerr << explanation;
}

} // namespace heddle::cli
