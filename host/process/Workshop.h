// Running another program, such as ptxas or the C compiler, on files of our making.
#pragma once

#include "host/process/Waiting.h"

namespace heddle::host {

/// A temporary folder, which goes with this object. A full disk is a refusal.
class Workshop {
public:
  Workshop();
  Workshop(const Workshop &) = delete;
  Workshop &operator=(const Workshop &) = delete;
  ~Workshop();

  /// Saves a file here, and gives its path.
  std::string add(std::string_view name, std::string_view bytes) const;

  struct Outcome {
    bool started = false, succeeded = false;
    /// What the program printed, or why it did not start, and what it wrote to `output`.
    std::string log, output;
  };
  /// The first word is the program's path. It is killed if the deadline says so.
  Outcome run(std::span<const std::string> command, const std::string &output,
              const Deadline &deadline = Deadline()) const;

  std::string folder;
};

} // namespace heddle::host
