#include "tools/heddle/Source.h"

#include "host/Compile.h"
#include "host/Environment.h"
#include "tools/heddle/Files.h"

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
      text(readFile(options.file, name + ":1:1")),
      isPtx(name.ends_with(".ptx") || hasLineStarting(text, ".version")), options(options) {
  if (text.starts_with("\177ELF"))
    host::refuse(name + ":1:1", "compiled libraries and binaries are not supported yet");
  if (hasLineStarting(text, "target triple"))
    host::refuse(name + ":1:1", "LLVM IR is not supported yet");
}

CompileResult Source::compile(const std::string &target, Level stopAfter) const {
  CompileOptions compiler = options.compiler;
  compiler.target = target;
  compiler.stopAfter = stopAfter;
  compiler.mathLibrary = host::findToolkit().libdevice;
  CompileResult result = host::compileSource(text, name, compiler);
  std::cerr << result.diagnostics;
  if (options.explain || host::environmentFlag("HEDDLE_EXPLAIN"))
    std::cerr << result.explanation;
  return result;
}

std::string Source::assemble(const std::string &ptx, const std::string &target) const {
  std::string cubin, warnings;
  host::check(host::findToolkit().assemble(ptx, target, cubin, warnings));
  std::cerr << warnings;
  return cubin;
}

} // namespace heddle::cli
