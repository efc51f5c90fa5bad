// From PTX to a cubin.
#pragma once

#include "host/Waiting.h"
#include "simulator/timing/Estimate.h"

namespace heddle::host {

/// No ptxas on the machine knows the target, or the version of PTX.
struct PtxasTooOld : Failure {
  using Failure::Failure;
};

/// Runs the first of `assemblers` that takes the text. Its warnings are appended to `warnings`.
std::string runPtxas(std::span<const std::string> assemblers, std::string_view ptx,
                     const std::string &target, std::string &warnings, const Deadline &deadline);

/// What ptxas says of the text when it is asked to be verbose, and what that means for one kernel.
std::string describeAssembly(std::span<const std::string> assemblers, std::string_view ptx,
                             const std::string &target);
sim::timing::Assembly readAssembly(std::string_view description, std::string_view kernel);

} // namespace heddle::host
