// How many machine instructions `ptxas` makes of each operation, and on which pipes they run.
#pragma once

#include "simulator/timing/Code.h"
#include "simulator/timing/Gpu.h"

namespace heddle::sim::timing {

/// Each of a multiprocessor's schedulers has one of each.
enum Pipe : uint8_t { FloatPipe, IntegerPipe, SpecialPipe, DoublePipe, TensorPipe, PipeCount };
constexpr unsigned schedulerCount = 4;

struct Cost {
  float instructions = 0;
  /// The cycles for which it holds each pipe.
  std::array<float, PipeCount> pipes = {};
  /// Until a result can be used, unless that depends on memory.
  float latency = 0;
};

/// By operation.
std::vector<Cost> findCosts(const Code &code, const Gpu &gpu);

} // namespace heddle::sim::timing
