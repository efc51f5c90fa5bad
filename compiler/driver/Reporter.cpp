#include "compiler/driver/Reporter.h"

#include "compiler/plan/ir/Plan.h"
#include "compiler/tile/ir/Kernel.h"

#include "mlir/Pass/PassInstrumentation.h"

#include <iostream>

namespace heddle {

// Reports and IR are written in one piece, since several threads may be compiling.
struct PassTimes {
  explicit PassTimes(std::string heading) : text(std::move(heading)) {
    manager.setEnabled(true);
    manager.setOutput(createOutputStrategy(DefaultTimingManager::OutputFormat::Text, stream));
  }
  ~PassTimes() {
    manager.print();
    std::cerr << text;
  }

  std::string text;
  llvm::raw_string_ostream stream{text};
  DefaultTimingManager manager;
  /// It is made on the compiler's thread, or MLIR would count it as parallel work.
  Timer machineCode;
};

void finishCompilation(CompileResult &result, const std::function<void()> &assemble) {
  std::shared_ptr<PassTimes> times = std::move(result.times);
  TimingScope whole(times ? times->manager.getRootTimer() : Timer());
  TimingScope step(times ? times->machineCode : Timer());
  assemble();
}

Reporter::~Reporter() {
  if (result.times)
    result.times->machineCode = result.times->manager.getRootTimer().nest("Machine code");
}

Reporter::Reporter(MLIRContext &context, StringRef fileName, const CompileOptions &options,
                   CompileResult &result)
    : ScopedDiagnosticHandler(&context), fileName(fileName), options(options), result(result) {
  if (options.timePasses) {
    result.times = std::make_shared<PassTimes>(
        this->fileName + ":1:1: note: the times of a compilation for " + options.target + "\n");
    timing = result.times->manager.getRootScope();
  }
  context.printOpOnDiagnostic(false);
  setHandler([this, &result](Diagnostic &diagnostic) {
    bool explains = diagnostic.getSeverity() == DiagnosticSeverity::Remark;
    if (!explains || !isMuted)
      report(diagnostic, explains ? result.explanation : result.diagnostics);
  });
}

LogicalResult Reporter::run(PassManager &passes, ModuleOp module) {
  struct Printer : PassManager::IRPrinterConfig {
    explicit Printer(ArrayRef<std::string> names) : names(names) {}
    void printAfterIfEnabled(Pass *pass, Operation *, PrintCallbackFn print) override {
      if (!llvm::is_contained(names, "all") && !llvm::is_contained(names, pass->getArgument()))
        return;
      std::string text;
      llvm::raw_string_ostream stream(text);
      print(stream);
      std::cerr << text;
    }
    ArrayRef<std::string> names;
  };
  if (!options.printIrAfter.empty())
    passes.enableIRPrinting(std::make_unique<Printer>(options.printIrAfter));
  // MLIR tells passes apart by address, which a later run may reuse. So each has a hidden scope.
  TimingScope scope = timing.nest(reinterpret_cast<void *>(++numRuns), [] { return ""; });
  scope.hide();
  if (scope)
    passes.enableTiming(scope);
  return passes.run(module);
}

void Reporter::filterRemarks(PassManager &passes) {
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
  passes.addInstrumentation(std::make_unique<Muter>(isMuted, options.onlyKernel));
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
