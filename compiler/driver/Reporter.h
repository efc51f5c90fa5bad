// What a compilation tells its user: diagnostics, the IR after passes, and their times.
#pragma once

#include "compiler/Upstream.h"
#include "compiler/driver/Compiler.h"

#include "mlir/Support/Timing.h"

namespace heddle {

/// While it lives, errors and warnings go to the result's diagnostics, and remarks to its
/// explanation.
class Reporter : ScopedDiagnosticHandler {
public:
  Reporter(MLIRContext &context, StringRef fileName, const CompileOptions &options,
           CompileResult &result);
  ~Reporter();
  /// `file:line:col`, of the user's own source if the location has one.
  std::string place(Location location) const;

  /// Every pass manager of a compilation runs through this, which prints and times as asked.
  LogicalResult run(PassManager &passes, ModuleOp module);
  /// Adds a step that is not a pass to the timing report, for as long as the scope lives.
  TimingScope time(StringRef step) { return timing.nest(step); }
  /// Keeps only the remarks on `onlyKernel`, or if there is none, on kernels that are no fallbacks.
  void filterRemarks(PassManager &passes);

private:
  void report(Diagnostic &diagnostic, std::string &lines) const;

  std::string fileName;
  const CompileOptions &options;
  CompileResult &result;
  bool isMuted = false;
  /// Does nothing unless passes are timed.
  TimingScope timing;
  uintptr_t numRuns = 0;
};

} // namespace heddle
