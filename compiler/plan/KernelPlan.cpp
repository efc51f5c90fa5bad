#include "compiler/plan/KernelPlan.h"

#include "runtime/Plan.h"

using namespace heddle::runtime;
using step::Arithmetic;
using step::ReadGeometry;
using step::Value;

namespace heddle::plan {
namespace {

class KernelPlanner {
public:
  explicit KernelPlanner(const KernelSignature &kernel)
      : kernel(kernel), function{kernel.name, kernel.location}, launch{.symbol = kernel.symbol} {}

  Function build() && {
    for (const KernelSignature::Parameter &parameter : kernel.parameters)
      passParameter(parameter);
    for (int axis = 0; axis < 3; ++axis) {
      launch.grid[axis] = geometry(ReadGeometry::GridX, axis);
      launch.block[axis] = blockExtent(axis);
    }
    Value own = constant(kernel.dynamicSharedBytes);
    launch.sharedBytes = compute(Arithmetic::Add, own, geometry(ReadGeometry::SharedBytes));
    add(std::move(launch));
    return std::move(function);
  }

private:
  void passParameter(const KernelSignature::Parameter &parameter) {
    const Parameter &declared = parameter.declared;
    auto index = static_cast<uint32_t>(function.parameters.size());
    std::string name = "argument " + std::to_string(index);
    function.parameters.push_back(declared);
    Value value = add(step::ReadArgument{index});
    launch.operands.push_back({value, parameter.bytes});

    if (parameter.divisibility > 1) {
      std::string divisor = std::to_string(parameter.divisibility);
      Value rest = compute(Arithmetic::Remainder, value, constant(parameter.divisibility));
      if (declared.kind == Parameter::Scalar)
        require(equals(rest, 0), Status::Refused, declared.location,
                name + " must be a multiple of " + divisor + ", but is ", value);
      else
        require(equals(rest, 0), Status::Refused, declared.location,
                name + " must be aligned to " + divisor + " bytes, but is off by ", rest);
    }

    for (uint32_t dimension = 0; dimension < declared.shape.size(); ++dimension) {
      Value extent = add(step::ReadExtent{index, dimension});
      int64_t expected = declared.shape[dimension];
      if (expected < 0)
        launch.operands.push_back({extent, sizeof(int64_t)});
      else
        require(equals(extent, expected), Status::Refused, declared.location,
                "dimension " + std::to_string(dimension) + " of " + name + " must be " +
                    std::to_string(expected) + ", but is ",
                extent);
    }
  }

  Value blockExtent(int axis) {
    Value asked = geometry(ReadGeometry::BlockX, axis);
    std::string along = std::string(" along ") + "xyz"[axis];
    if (!kernel.block) {
      require(compute(Arithmetic::Less, constant(0), asked), Status::Usage, kernel.location,
              "'" + kernel.name + "' needs a block size from its launch, which" + along + " is ",
              asked);
      return asked;
    }
    uint32_t fixed = (*kernel.block)[axis];
    Value leftOpen = equals(asked, 0);
    require(compute(Arithmetic::Or, leftOpen, equals(asked, fixed)), Status::Refused,
            kernel.location,
            "'" + kernel.name + "' is compiled for a block size of " + std::to_string(fixed) +
                along + ", not ",
            asked);
    return constant(fixed);
  }

  Value add(Step step) {
    function.plan.push_back(std::move(step));
    return static_cast<Value>(function.plan.size() - 1);
  }
  Value constant(int64_t value) { return add(step::Constant{value}); }
  Value geometry(ReadGeometry::Field first, int axis = 0) {
    return add(ReadGeometry{static_cast<ReadGeometry::Field>(first + axis)});
  }
  Value compute(Arithmetic::Operator op, Value lhs, Value rhs) {
    return add(Arithmetic{op, lhs, rhs});
  }
  Value equals(Value value, int64_t expected) {
    return compute(Arithmetic::Equal, value, constant(expected));
  }

  /// The message ends with the value of `culprit`.
  void require(Value condition, Status::Code code, const std::string &location,
               const std::string &text, Value culprit) {
    std::string opening = errorAt(location, text);
    opening.pop_back();
    add(step::Require{condition, code, {opening, "\n"}, {culprit}});
  }

  const KernelSignature &kernel;
  Function function;
  step::LaunchKernel launch;
};

} // namespace

Bundle bundleKernels(std::string target, Image image, std::span<const KernelSignature> kernels) {
  Bundle bundle;
  TargetCode &code = bundle.targets.emplace_back();
  code.target = std::move(target);
  code.images.push_back(std::move(image));
  for (const KernelSignature &kernel : kernels)
    code.functions.push_back(KernelPlanner(kernel).build());
  return bundle;
}

} // namespace heddle::plan
