// Makes each launch of a call in the way that checks, traces and profiles ask for.
#pragma once

#include "host/Estimator.h"
#include "host/profiler/Recorder.h"

namespace heddle::host {

struct Watch {
  bool simulated = false;
  Probes probes = Probes::None;
  bool printsBuffers = false;
  std::optional<sim::probes::Guards> guards;
  /// If set, it decides whether a launch is made.
  std::shared_ptr<Estimator> estimator;
  sim::Options options;
  /// For the estimates of a profile that has no estimator.
  std::string gpu;
};

std::shared_ptr<runtime::Observer> watchLaunches(runtime::Device &device, const Watch &watch);

/// Shows, on standard output, the memory that a launch's arguments point to.
runtime::Status printBuffers(runtime::Device &device, std::string_view kernel,
                             const runtime::Launch &launch);

} // namespace heddle::host
