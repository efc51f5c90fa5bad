// A loaded function that takes Python's values.
#pragma once

#include "host/Failure.h"
#include "host/launch/Checks.h"
#include "python/binding/Repeats.h"
#include "runtime/Program.h"

#include <nanobind/nanobind.h>

#include <set>

namespace heddle::python {

/// Python sees `KernelFault` for this, and `CompileError` for any other failure.
struct LaunchFailure : host::Failure {
  explicit LaunchFailure(const host::Failure &failure) : host::Failure(failure) {}
};

class Kernel {
public:
  /// `multiprocessors` is for the simulator, where 0 leaves its default.
  Kernel(std::shared_ptr<runtime::Device> device, runtime::Bundle bundle, const std::string &entry,
         uint32_t multiprocessors = 0);

  /// An argument is a number, the `bytes` of one, or a `heddle._memory.Memory`.
  void launch(std::array<int64_t, 3> grid, std::array<int64_t, 3> block, int64_t sharedBytes,
              uintptr_t stream, const nanobind::list &values) const;

  /// The deferred kernel that the latest launch took, or nothing if it took the first variant.
  std::string variant() const;
  /// Registers and bytes of local memory, per thread, of that variant.
  std::pair<uint32_t, uint32_t> usage() const;

  /// Compiles and loads every deferred kernel.
  void warm() const;

  /// The parts of a launch.
  host::Checks prepare() const;
  runtime::Argument convert(size_t index, nanobind::handle value) const;
  void run(host::Checks &checks, runtime::Call &call, bool cooperative = false) const;

  std::shared_ptr<runtime::Device> device;
  std::unique_ptr<runtime::Program> program;
  const runtime::Function *function = nullptr;
  /// For each parameter, whether the plan asks if its array overlaps another.
  std::vector<bool> isCompared;

private:
  host::Status runOrRepeat(runtime::Call &call) const;

  /// The latest call for each `Repeat::placeOf`, or empty if calls cannot be repeated. The GIL
  /// guards it, and a launch holds on to its own entry.
  mutable std::vector<std::shared_ptr<Repeat>> repeats;
  /// The plan's notes that have become warnings.
  mutable std::set<const std::string *> said;
  mutable const runtime::step::LaunchKernel *latest = nullptr;
  uint32_t multiprocessors;
  /// For each parameter, the type of a number that stands for it, if one can.
  std::vector<const runtime::ElementType *> scalarTypes;
};

/// Memory that every checked launch may touch, besides that of its arguments. The GIL guards it.
std::vector<runtime::Region> &reachableMemory();

/// Refuses what is negative or too large. `what` is for the message.
uint32_t narrow(int64_t value, const char *what);

/// Each of these adds its file's part of the module.
void bindDispatch(nanobind::module_ &module);
void bindLauncher(nanobind::module_ &module);
void bindProfiler(nanobind::module_ &module);
void bindPjrt(nanobind::module_ &module);
void bindTensorCalls(nanobind::module_ &module, nanobind::class_<Kernel> &kernel);

/// The one that heddle/timing.py wants for a launch that is made now, or null.
std::shared_ptr<host::Estimator> currentEstimator();

} // namespace heddle::python
