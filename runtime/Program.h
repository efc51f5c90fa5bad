// A bundle that is loaded on a device.
#pragma once

#include "runtime/Plan.h"

namespace heddle::runtime {

/// It must not outlive its device. Any number of threads may call it at once.
class Program {
public:
  /// Takes the last of the bundle's targets that the device can run, so a bundle lists them from
  /// the most portable to the most specific.
  static Status load(Device &device, Bundle bundle, std::unique_ptr<Program> &program);

  std::span<const Function> functions() const { return code.functions; }

  /// An empty name stands for the only function, or else for `main`.
  Status findFunction(std::string_view name, const Function *&function) const;

  /// Queues the function's launches on the call's stream. Arrays must be in the device's memory.
  Status call(const Function &function, const Call &call) const {
    return runPlan(function, modules, call);
  }

  /// As `call`, but arrays marked `needsCopy` go to the device first and come back afterwards, for
  /// which it waits. Arrays that share their storage share the copy.
  Status callWithCopies(const Function &function, const Call &call) const;

  /// The most that any of the function's kernels holds.
  Status usage(const Function &function, KernelUsage &usage) const;

private:
  Program(Device &device, TargetCode code) : device(device), code(std::move(code)) {}

  Device &device;
  TargetCode code;
  std::vector<std::unique_ptr<Module>> modules;
};

} // namespace heddle::runtime
