// The file that `heddle tune` writes and the compiler reads.
#pragma once

#include "compiler/tensor/Tuning.h"

#include <filesystem>

namespace heddle::host {

struct TunedKernel {
  std::string target, kind, location;
  StrategyFields strategy;
  /// The GPU's name, or that the simulator's model stood in for one.
  std::string measuredBy;
};
/// By kernel key. One file may serve any number of programs and targets.
using Tuning = std::map<std::string, TunedKernel>;

/// Refuses a file that is missing, malformed or of another version.
Tuning readTuning(const std::filesystem::path &file);
std::string toJson(const Tuning &tuning);

} // namespace heddle::host
