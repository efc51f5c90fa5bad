#include "host/Emit.h"
#include "host/Failure.h"
#include "tools/heddle/Source.h"

namespace heddle::cli {

void compileCommand(const SourceOptions &options, const std::string &kind,
                    const std::string &weights) {
  if (!host::isText(kind) && options.output.empty())
    host::refuse({}, "--emit " + kind + " needs -o", host::Status::Usage);
  Source source(options);
  if (source.isLlvmIr)
    host::refuse(source.name + ":1:1", "LLVM IR is compiled already; `heddle run` takes AMD's");
  if (source.isPtx || source.isLibrary)
    host::refuse(source.name + ":1:1", std::string(source.isPtx ? "PTX" : "a library") +
                                           " is compiled already; `heddle run` takes it");
  host::Emitted emitted = host::emit(source.job({}), kind, options.target, options.output, weights);
  source.report(emitted.warnings, emitted.explanation);
  host::save(emitted, options.output.empty() ? "-" : options.output);
}

} // namespace heddle::cli
