#include "compiler/driver/Reporter.h"

#include "compiler/plan/ir/Plan.h"
#include "compiler/tile/ir/Kernel.h"

#include "mlir/Pass/PassInstrumentation.h"

namespace heddle {

Reporter::Reporter(MLIRContext &context, StringRef fileName, CompileResult &result)
    : ScopedDiagnosticHandler(&context), fileName(fileName) {
  context.printOpOnDiagnostic(false);
  setHandler([this, &result](Diagnostic &diagnostic) {
    bool explains = diagnostic.getSeverity() == DiagnosticSeverity::Remark;
    if (!explains || !isMuted)
      report(diagnostic, explains ? result.explanation : result.diagnostics);
  });
}

void Reporter::explainOnly(PassManager &passes, StringRef kernel) {
  struct Muter : PassInstrumentation {
    Muter(bool &isMuted, StringRef kernel) : isMuted(isMuted), kernel(kernel) {}
    void runBeforePass(Pass *, Operation *op) override {
      auto function = dyn_cast<func::FuncOp>(op);
      isMuted = kernel.empty() ? op->hasAttr(plan::fallbackAttr)
                               : !function || function.getName() != kernel;
    }
    bool &isMuted;
    StringRef kernel;
  };
  passes.addInstrumentation(std::make_unique<Muter>(isMuted, kernel));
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
