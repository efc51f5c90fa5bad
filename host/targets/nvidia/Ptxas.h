// From PTX to a cubin.
#pragma once

#include "host/process/Waiting.h"
#include "simulator/timing/Estimate.h"

namespace heddle::host {

/// No ptxas on the machine knows the target, or the version of PTX.
struct PtxasTooOld : Failure {
  using Failure::Failure;
};

/// Runs the first of `assemblers` that takes the text. What it prints is appended to `warnings`.
std::string runPtxas(std::span<const std::string> assemblers, const char *option,
                     std::string_view ptx, const std::string &target, std::string &warnings,
                     const Deadline &deadline = Deadline());

/// Reads what ptxas says of one kernel with `--verbose`.
sim::timing::Assembly readAssembly(std::string_view description, std::string_view kernel);

} // namespace heddle::host
