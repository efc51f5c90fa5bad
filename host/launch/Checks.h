// The user's choice of checks and limits for launches, and what makes them on each device.
#pragma once

#include "compiler/driver/Compiler.h"
#include "host/Failure.h"
#include "host/launch/Estimator.h"
#include "runtime/Call.h"
#include "simulator/Simulator.h"

namespace heddle::host {

struct Checks {
  sim::Options options;
  /// The names of warnings to leave out.
  std::vector<std::string> suppressed;
  bool printsBuffers = false;
  /// If set, launches are estimated, and it decides which are made as well.
  std::shared_ptr<Estimator> estimator;
  /// For the estimates of a profile, as for `chooseGpu`.
  std::string gpu;
  /// For the calls that follow `applyTo`; null if launches need no watching.
  std::shared_ptr<runtime::Observer> observer;

  /// Adds HEDDLE_CHECK, HEDDLE_TIMEOUT, HEDDLE_SUPPRESS and HEDDLE_PRINT_BUFFERS as they are now,
  /// and applies the result to the device.
  void applyTo(runtime::Device &device);
  /// Gives a call the observer, and holds its plan's loops to the time limit.
  void watch(const runtime::Function &function, runtime::Call &call) const;
  /// Those of the launches since the last call, each as whole lines.
  std::vector<std::string> takeWarnings() const;
};

/// Adds what the profiler, and the checks last applied, need of the compiler.
void addProbes(CompileOptions &options);

} // namespace heddle::host
