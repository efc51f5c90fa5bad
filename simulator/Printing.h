// A kernel's printf, however its arguments are passed.
#pragma once

#include "simulator/Warp.h"

namespace heddle::sim {

struct PrintArguments {
  virtual ~PrintArguments() = default;
  /// The bits of a number of 4 or 8 bytes.
  virtual uint64_t next(size_t bytes) = 0;
  virtual std::string nextString() = 0;
};

/// Follows a generic address, with the usual checks.
std::string readString(Warp &warp, unsigned lane, uint64_t address);
std::string formatText(std::string_view pattern, PrintArguments &arguments);
/// As on a GPU, a kernel is not told if its output is lost.
void printText(std::string_view text);

} // namespace heddle::sim
