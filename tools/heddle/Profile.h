// The profiler's part in `heddle run` and `heddle profile`.
#pragma once

#include "host/Files.h"

namespace heddle::cli {

struct ProfileOptions {
  /// Prints the table in place of the program's results.
  bool byLine = false;
  std::string pageFile;
  std::string traceFile;
  bool tracesLoops = false;

  /// Before `file` is compiled.
  void start(const std::string &file) const;
  void finish(host::OutputFiles &files) const;
};

} // namespace heddle::cli
