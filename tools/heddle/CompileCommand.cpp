#include "host/compile/Emit.h"
#include "tools/heddle/Commands.h"

namespace heddle::cli {

void compileCommand(const SourceOptions &options, const std::string &kind,
                    const std::string &weights) {
  if (!host::isText(kind) && options.output.empty())
    host::refuseUsage("--emit ", kind, " needs -o");
  Source source(options);
  if (source.isLlvmIr)
    host::refuse(source.name + ":1:1", "LLVM IR is compiled already; `heddle run` takes AMD's");
  if (source.isPtx || source.isLibrary)
    host::refuse(source.name + ":1:1", source.isPtx ? "PTX" : "a library",
                 " is compiled already; `heddle run` takes it");
  host::Emitted emitted = host::emit(source.job({}), kind, options.target, options.output, weights);
  report(emitted.warnings, emitted.explanation);
  host::save(emitted, options.output.empty() ? "-" : options.output);
}

} // namespace heddle::cli
