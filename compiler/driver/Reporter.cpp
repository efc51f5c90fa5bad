#include "compiler/driver/Reporter.h"

#include "compiler/tile/ir/Kernel.h"

namespace heddle {

Reporter::Reporter(MLIRContext &context, StringRef fileName, CompileResult &result)
    : ScopedDiagnosticHandler(&context), fileName(fileName) {
  context.printOpOnDiagnostic(false);
  setHandler([this, &result](Diagnostic &diagnostic) {
    bool explains = diagnostic.getSeverity() == DiagnosticSeverity::Remark;
    report(diagnostic, explains ? result.explanation : result.diagnostics);
  });
}

std::string Reporter::place(Location location) const {
  FileLineColLoc line = tile::sourceLine(location);
  if (!line)
    return fileName + ":1:1";
  return llvm::formatv("{0}:{1}:{2}", line.getFilename().getValue(), line.getLine(),
                       line.getColumn());
}

void Reporter::report(Diagnostic &diagnostic, std::string &lines) const {
  constexpr std::array severities = {"note", "warning", "error", "note"};
  lines += llvm::formatv("{0}: {1}: {2}\n", place(diagnostic.getLocation()),
                         severities[int(diagnostic.getSeverity())], diagnostic.str());
  for (Diagnostic &note : diagnostic.getNotes())
    report(note, lines);
}

} // namespace heddle
