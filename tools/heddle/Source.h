// The FILE of a command.
#pragma once

#include "host/Job.h"
#include "tools/heddle/Commands.h"

namespace heddle::cli {

class Source {
public:
  /// Reads the file, and refuses the kinds that Heddle does not take yet.
  explicit Source(const SourceOptions &options);

  host::Job job(const std::string &target) const;
  /// Prints warnings and, if asked, the explanation.
  void report(const std::string &warnings, const std::string &explanation) const;

  /// For messages.
  std::string name;
  std::string text;
  bool isLibrary = false;
  bool isPtx = false;
  bool isLlvmIr = false;

private:
  const SourceOptions &options;
};

} // namespace heddle::cli
