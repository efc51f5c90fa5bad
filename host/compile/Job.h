// All that decides what a compilation gives, as a value that can be stored and compared.
#pragma once

#include "compiler/driver/Compiler.h"

namespace heddle::host {

struct Job {
  std::string source;
  /// For messages.
  std::string fileName;
  CompileOptions options;
  /// For each vendor's tool, such as "ptxas", the paths of the copies to try.
  std::map<std::string, std::vector<std::string>> assemblers;
  /// The simulator runs an image's text, and needs no cubin or code object.
  bool makesBinary = true;
  /// The user's time limit, or 0 for none. It decides nothing, and is not stored.
  double timeoutSeconds = 0;
};

/// The bytes last only as long as a build of Heddle.
std::string encode(const Job &job);
Job decodeJob(std::string_view bytes);

} // namespace heddle::host
