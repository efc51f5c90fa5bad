// The FILE of a command.
#pragma once

#include "tools/heddle/Commands.h"

namespace heddle::cli {

class Source {
public:
  /// Reads the file, and refuses the kinds that Heddle does not take yet.
  explicit Source(const SourceOptions &options);

  /// These print warnings and, if asked, the explanation.
  CompileResult compile(const std::string &target, Level stopAfter) const;
  std::string assemble(const std::string &ptx, const std::string &target) const;

  /// For messages.
  std::string name;
  std::string text;
  bool isPtx = false;

private:
  const SourceOptions &options;
};

} // namespace heddle::cli
