// Each kind of output of `heddle compile` and of `heddle.emit`.
#pragma once

#include "host/compile/Job.h"

#include <filesystem>

namespace heddle::host {

struct Emitted {
  std::string bytes;
  /// For a library or an object file.
  std::string header;
  std::string warnings, explanation;
};

/// Whether the output is fit for a terminal. Refuses an unknown kind.
bool isText(std::string_view kind);

/// `targets` has commas between names, and may be empty. The job's own target is not read.
/// `output` gives a library its name, and `weights` is as for `writeInterface`.
Emitted emit(Job job, std::string_view kind, const std::string &targets,
             const std::filesystem::path &output, const std::string &weights);

/// Writes the output and its header, or neither. "-" is standard output.
void save(const Emitted &emitted, const std::filesystem::path &output);

} // namespace heddle::host
