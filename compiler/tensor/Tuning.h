// What the compiler and a tuner tell each other. This header names no LLVM type.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace heddle {

/// A strategy, as `{"rows": 128, "columns": 256, ...}`.
using StrategyFields = std::map<std::string, int64_t>;
/// By kernel key.
using TunedStrategies = std::map<std::string, StrategyFields>;

struct KernelChoice {
  /// A hash of the target and of what the kernel computes, with its static sizes.
  std::string key;
  /// For people: "matmul", and "file:line:col".
  std::string kind, location;
  /// All fit the chip. The cost model likes the first best.
  std::vector<StrategyFields> candidates;
};

} // namespace heddle
