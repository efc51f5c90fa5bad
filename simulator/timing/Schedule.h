// Each basic block in the order that `ptxas` would give it, as steps for a replay.
//
// As on a GPU, the stalls between arithmetic instructions are fixed when the code is scheduled, and
// only the results of memory have scoreboards. So a run of arithmetic is one step.
#pragma once

#include "simulator/timing/Code.h"
#include "simulator/timing/Estimate.h"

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

/// Waits for some results, runs some arithmetic, and then perhaps one operation of another kind.
struct Step {
  std::vector<uint32_t> awaited;
  /// How long it takes a warp that has its scheduler to itself.
  float cycles = 0;
  float instructions = 0;
  std::array<float, PipeCount> pipes = {};
  /// Loads and stores of spilled registers.
  float spills = 0;

  uint32_t operation = Code::none;
  /// The scoreboard that the operation sets.
  uint32_t result = Code::none;
  /// Of a `wgmma`, which runs on after the step.
  float tensorCycles = 0;
  /// Its instructions by source line. The first is the one that waits.
  std::vector<std::pair<uint32_t, float>> lines;
};

struct Schedule {
  Schedule(const Code &code, const Gpu &gpu, const Assembly &assembly);

  struct Block {
    uint32_t begin = 0, end = 0;
    float instructions = 0;
    /// A measure of its length, by which thread blocks are compared.
    float work = 0;
  };

  std::vector<Step> steps;
  /// By basic block.
  std::vector<Block> blocks;
  uint32_t scoreboards = 0;
  bool serializesWgmma = false;
};

} // namespace heddle::sim::timing
