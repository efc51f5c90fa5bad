#include "host/compile/Compile.h"
#include "host/process/Environment.h"
#include "host/process/Files.h"
#include "tools/heddle/Commands.h"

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
      compiler(options.compiler) {}

host::Job Source::job(const std::string &target) const {
  host::Job job{text, name, compiler};
  job.options.target = target;
  host::addEnvironment(job);
  return job;
}

void report(const std::string &warnings, const std::string &explanation) {
  std::cerr << warnings;
  if (host::environmentFlag("HEDDLE_EXPLAIN"))
    std::cerr << explanation;
}

} // namespace heddle::cli
