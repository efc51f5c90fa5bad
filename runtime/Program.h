// A bundle that is loaded on a device.
#pragma once

#include "runtime/Plan.h"

#include <map>

namespace heddle::runtime {

/// It must not outlive its device. Any number of threads may call it at once.
class Program {
public:
  /// Takes the last of the bundle's targets that the device can run and has the shared memory for,
  /// so a bundle lists them from the most portable to the most specific.
  static Status load(Device &device, Bundle bundle, std::unique_ptr<Program> &program,
                     LoadOptions options = {});

  Device &device() const { return loaded.device; }
  const std::string &target() const { return loaded.code.target; }
  std::span<const Function> functions() const { return loaded.code.functions; }

  /// An empty name stands for the only function, or else for `main`.
  Status findFunction(std::string_view name, const Function *&function) const;

  /// Queues the function's launches on the call's stream. Arrays must be in the device's memory.
  /// After a failure, all that was allocated is released.
  Status call(const Function &function, const Call &call) const {
    return runPlan(function, loaded, call);
  }

  /// As `call`, but arrays marked `needsCopy` go to the device first. A kernel's come back
  /// afterwards, as do results so marked, and it waits for that.
  Status callWithCopies(const Function &function, const Call &call) const;

  /// See `rehearsePlan`.
  Status rehearse(const Function &function, const Call &call) const {
    return rehearsePlan(function, loaded, call);
  }

  /// The most that any of the function's kernels holds, of those that were not deferred.
  Status usage(const Function &function, KernelUsage &usage) const;
  Status usage(const step::LaunchKernel &launch, KernelUsage &usage) const;
  const TargetCode &code() const { return loaded.code; }

  /// For each parameter of a function, the `DLTensor` that a library has bound to it, or null.
  std::map<const Function *, std::vector<const void *>> weights;

private:
  Program(Device &device, TargetCode code, LoadOptions options)
      : loaded(device, std::move(code), std::move(options)) {}

  LoadedCode loaded;
};

} // namespace heddle::runtime
