// Appends steps to a function's plan. It needs no MLIR, so it serves PTX from other compilers too.
#pragma once

#include "runtime/Bundle.h"

#include <optional>

namespace heddle::plan {

/// What a launch must know of a compiled kernel.
struct KernelInfo {
  /// The name in the source, and the one in the image.
  std::string name, symbol;
  std::vector<uint32_t> parameterBytes;
  /// Threads per block. A `gpu.func` may leave that to the caller.
  std::optional<std::array<uint32_t, 3>> block;
  uint32_t dynamicSharedBytes = 0;
};

class StepWriter {
public:
  using Value = runtime::step::Value;
  using Arithmetic = runtime::step::Arithmetic;
  using Geometry = runtime::step::ReadGeometry;

  explicit StepWriter(runtime::Function &function) : function(function) {}

  Value next() const { return static_cast<Value>(function.plan.size()); }
  Value add(runtime::Step step) {
    function.plan.push_back(std::move(step));
    return next() - 1;
  }
  Value constant(int64_t value) { return add(runtime::step::Constant{value}); }
  Value geometry(Geometry::Field first, int axis = 0) {
    return add(Geometry{static_cast<Geometry::Field>(first + axis)});
  }
  Value compute(Arithmetic::Operator op, Value lhs, Value rhs, unsigned bits = 64) {
    return add(Arithmetic{op, lhs, rhs, static_cast<uint8_t>(bits)});
  }

  /// Gives a launch its kernel's symbol, block size and shared memory.
  void describeKernel(const KernelInfo &kernel, runtime::step::LaunchKernel &launch) {
    launch.symbol = kernel.symbol;
    for (int axis = 0; axis < 3; ++axis)
      launch.block[axis] = kernel.block ? constant((*kernel.block)[axis]) : callersBlock(axis);
    launch.sharedBytes = constant(kernel.dynamicSharedBytes);
  }

  Value addLaunch(runtime::step::LaunchKernel launch) {
    if (function.takesGrid)
      launch.sharedBytes =
          compute(Arithmetic::Add, launch.sharedBytes, geometry(Geometry::SharedBytes));
    return add(std::move(launch));
  }

  /// The whole plan of a kernel that takes the function's own parameters, on the caller's grid.
  void passThrough(const KernelInfo &kernel) {
    runtime::step::LaunchKernel launch;
    for (uint32_t i = 0; i < kernel.parameterBytes.size(); ++i)
      launch.operands.push_back({add(runtime::step::ReadArgument{i}), kernel.parameterBytes[i]});
    for (int axis = 0; axis < 3; ++axis)
      launch.grid[axis] = geometry(Geometry::GridX, axis);
    describeKernel(kernel, launch);
    addLaunch(std::move(launch));
  }

protected:
  runtime::Function &function;

private:
  Value callersBlock(int axis) {
    Value asked = geometry(Geometry::BlockX, axis);
    std::string text = "'" + function.name + "' needs a block size from its launch, which along " +
                       "xyz"[axis] + " is 0";
    add(runtime::step::Require{
        asked, runtime::Status::Usage, {runtime::errorAt(function.location, text)}});
    return asked;
  }
};

} // namespace heddle::plan
