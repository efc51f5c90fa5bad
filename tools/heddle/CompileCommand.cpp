#include "host/Compile.h"
#include "host/Environment.h"
#include "host/Placement.h"
#include "tools/heddle/Files.h"
#include "tools/heddle/Source.h"

namespace heddle::cli {

void compileCommand(const SourceOptions &options, const std::string &kind) {
  Level level = host::levelToEmit(kind);
  if (options.target.find(',') != std::string::npos)
    host::refuse({}, "--emit " + kind + " takes one target", host::Status::Usage);
  if (kind == "binary" && options.output.empty())
    host::refuse({}, "--emit binary needs -o", host::Status::Usage);
  std::string target = host::targetToCompile(options.target);

  Source source(options);
  if (source.isPtx)
    host::refuse(source.name + ":1:1", "PTX is compiled already; `heddle run` takes it");
  host::Job job = source.job(target);
  job.options.stopAfter = level;
  CompileResult result = host::compileSource(job);
  std::string text = result.levels[static_cast<size_t>(level)];
  if (kind == "binary")
    text = host::assemble(host::findToolkit().ptxas, text, target, result.diagnostics);
  source.report(result.diagnostics, result.explanation);

  OutputFiles files;
  files.write(options.output.empty() ? "-" : options.output, text);
  files.commit();
}

} // namespace heddle::cli
