// The user's choice of checks and limits for launches on the simulator.
#pragma once

#include "host/Failure.h"
#include "simulator/Simulator.h"

namespace heddle::host {

struct Checks {
  sim::Options options;
  /// The names of warnings to leave out.
  std::vector<std::string> suppressed;

  /// Adds HEDDLE_CHECK, HEDDLE_TIMEOUT and HEDDLE_SUPPRESS as they are now, and applies the result
  /// to the device. Refuses what a GPU cannot do.
  void applyTo(const runtime::Device &device);
  /// Those of the launches since the last call, each as whole lines.
  std::vector<std::string> takeWarnings() const;
};

} // namespace heddle::host
