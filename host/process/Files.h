// Reading files, and writing them so that a failure leaves none behind.
#pragma once

#include "compiler/frontend/Limits.h"

#include <filesystem>
#include <string>
#include <vector>

namespace heddle::host {

/// "-" is standard input. `location` is where a failure is reported. A file of more than `limit`
/// bytes is refused.
std::string readFile(const std::string &path, std::string_view location,
                     uint64_t limit = limits::sourceBytes);

/// Files that appear together, at `commit`, or not at all.
class OutputFiles {
public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles &) = delete;
  OutputFiles &operator=(const OutputFiles &) = delete;
  ~OutputFiles();

  /// "-" is standard output.
  void write(const std::filesystem::path &path, std::string_view bytes);
  void commit();

private:
  struct Pending {
    std::filesystem::path temporary, path;
  };
  std::vector<Pending> pending;
};

} // namespace heddle::host
