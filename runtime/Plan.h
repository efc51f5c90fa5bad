// The plan interpreter.
#pragma once

#include "runtime/Call.h"
#include "runtime/LoadedCode.h"

namespace heddle::runtime {

/// Checks that each step names only what exists, which the functions below take for granted.
Status verifyPlan(const Function &function, const TargetCode &code);

/// The most shared memory that a launch of these verified plans needs, before any that a caller
/// adds. Deferred kernels do not count.
uint64_t sharedBytesNeeded(const TargetCode &code);

Status runPlan(const Function &function, const LoadedCode &code, const Call &call);

/// Fills in the results' shapes and sizes, and gives the call's workspace the requests that a run
/// would. It touches neither the device nor any array.
Status rehearsePlan(const Function &function, const LoadedCode &code, const Call &call);

} // namespace heddle::runtime
