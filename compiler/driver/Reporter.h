// Turns MLIR's diagnostics into the lines that users read.
#pragma once

#include "compiler/Upstream.h"
#include "compiler/driver/Compiler.h"

namespace heddle {

/// While it lives, errors and warnings go to the result's diagnostics, and remarks to its
/// explanation.
class Reporter : ScopedDiagnosticHandler {
public:
  Reporter(MLIRContext &context, StringRef fileName, CompileResult &result);
  /// `file:line:col`, of the user's own source if the location has one.
  std::string place(Location location) const;

  /// Leaves out the remarks of passes on other kernels than the one that is asked for, or else than
  /// those that a launch takes first.
  void explainOnly(PassManager &passes, StringRef kernel);

private:
  bool isMuted = false;
  void report(Diagnostic &diagnostic, std::string &lines) const;

  std::string fileName;
};

} // namespace heddle
