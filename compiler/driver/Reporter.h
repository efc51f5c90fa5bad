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

private:
  void report(Diagnostic &diagnostic, std::string &lines) const;

  std::string fileName;
};

} // namespace heddle
