// Which device runs a program, and which target it is compiled for.
#pragma once

#include "host/Failure.h"
#include "simulator/Simulator.h"

namespace heddle::host {

struct Placement {
  std::shared_ptr<runtime::Device> device;
  std::string target;
  bool simulated = false;
  uint32_t multiprocessors = 0;
  /// A line, if the simulator stands in for a GPU that is present.
  std::string warning;
};

/// The canonical form of `target`, or else of HEDDLE_TARGET. Empty if neither is given.
std::string requestedTarget(std::string_view target);

/// The requested target, or else the GPU's, or else sm_90a.
std::string targetToCompile(std::string_view target);

/// `device` is "cuda", "hip", "sim" or "auto", which stands for HEDDLE_DEVICE if that is set, else
/// for a GPU that can run the target, else for the simulator. An empty target is left to the
/// device. Asking for a number of multiprocessors is asking for the simulator.
Placement place(std::string device, const std::string &target, int ordinal = 0,
                uint32_t multiprocessors = 0);

/// How many the simulator has: `asked` unless that is 0, else HEDDLE_SIM_SMS, else its default.
uint32_t simulatedMultiprocessors(uint32_t asked);

/// The process has one, so that its counters cover every launch.
const std::shared_ptr<sim::Simulator> &simulator();

/// The counters of `--stats`, by name.
std::vector<std::pair<std::string, uint64_t>> simulatorCounters();

} // namespace heddle::host
