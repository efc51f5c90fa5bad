// Makes each launch of a call in the way that checks, traces and profiles ask for.
#pragma once

#include "host/launch/Checks.h"
#include "host/profiler/Recorder.h"

namespace heddle::host {

/// With `guards`, the kernel is rewritten to make the checks itself, as it must on a GPU.
std::shared_ptr<runtime::Observer> watchLaunches(runtime::Device &device, const Checks &checks,
                                                 Probes probes, bool guards);

/// Shows, on standard output, the memory that a launch's arguments point to.
runtime::Status printBuffers(runtime::Device &device, std::string_view kernel,
                             const runtime::Launch &launch);

} // namespace heddle::host
