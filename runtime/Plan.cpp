#include "runtime/Plan.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace heddle::runtime {
namespace {

struct Verifier {
  const Function &function;
  size_t numImages;
  size_t position = 0;

  bool defined(step::Value value) const { return value < position; }
  bool defined(std::span<const step::Value> values) const {
    return std::ranges::all_of(values, [&](step::Value value) { return defined(value); });
  }

  bool operator()(const step::Constant &) const { return true; }
  bool operator()(const step::ReadArgument &read) const {
    return read.parameter < function.parameters.size();
  }
  bool operator()(const step::ReadExtent &read) const {
    return read.parameter < function.parameters.size() &&
           function.parameters[read.parameter].kind == Parameter::ShapedArray &&
           read.dimension < function.parameters[read.parameter].shape.size();
  }
  bool operator()(const step::ReadGeometry &read) const {
    return read.field <= step::ReadGeometry::SharedBytes;
  }
  bool operator()(const step::Arithmetic &arithmetic) const {
    return arithmetic.op <= step::Arithmetic::Or && defined(arithmetic.lhs) &&
           defined(arithmetic.rhs);
  }
  bool operator()(const step::Require &require) const {
    return require.code != Status::Ok && require.code <= Status::Internal &&
           defined(require.condition) && defined(require.values) &&
           require.text.size() == require.values.size() + 1;
  }
  bool operator()(const step::LaunchKernel &launch) const {
    return launch.image < numImages && defined(launch.grid) && defined(launch.block) &&
           defined(launch.sharedBytes) &&
           std::ranges::all_of(
               launch.operands,
               [&](step::LaunchKernel::Operand operand) {
                 return defined(operand.value) && operand.bytes <= sizeof(int64_t);
               });
  }
};

class Interpreter {
public:
  Interpreter(const Function &function, std::span<const std::unique_ptr<Module>> modules,
              const Call &call)
      : function(function), modules(modules), call(call), values(function.plan.size()) {}

  Status run() {
    HEDDLE_PROPAGATE(bindArguments());
    for (size_t i = 0; i < values.size(); ++i)
      HEDDLE_PROPAGATE(
          std::visit([&](const auto &step) { return take(step, values[i]); }, function.plan[i]));
    return {};
  }

private:
  Status bindArguments() {
    if (call.arguments.size() != function.parameters.size())
      return {Status::Refused,
              errorAt(function.location, "'" + function.name + "' takes " +
                                             std::to_string(function.parameters.size()) +
                                             " arguments, but got " +
                                             std::to_string(call.arguments.size()))};
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      const Argument &argument = call.arguments[i];
      const Parameter &parameter = function.parameters[i];
      auto name = [&] { return "argument " + std::to_string(i); };
      if (parameter.kind == Parameter::ShapedArray &&
          argument.shape.size() != parameter.shape.size())
        return {Status::Refused,
                errorAt(parameter.location,
                        name() + " must have rank " + std::to_string(parameter.shape.size()) +
                            ", but has rank " + std::to_string(argument.shape.size()))};
      if (argument.storageBytes != 0)
        regions.push_back({argument.storageAddress, argument.storageBytes, name()});
    }
    return {};
  }

  Status take(const step::Constant &constant, int64_t &result) {
    result = constant.value;
    return {};
  }

  Status take(const step::ReadArgument &read, int64_t &result) {
    result = static_cast<int64_t>(call.arguments[read.parameter].value);
    return {};
  }

  Status take(const step::ReadExtent &read, int64_t &result) {
    result = call.arguments[read.parameter].shape[read.dimension];
    return {};
  }

  Status take(const step::ReadGeometry &read, int64_t &result) {
    std::array fields = {call.grid[0],  call.grid[1],  call.grid[2],    call.block[0],
                         call.block[1], call.block[2], call.sharedBytes};
    result = fields[read.field];
    return {};
  }

  Status take(const step::Arithmetic &arithmetic, int64_t &result) {
    int64_t lhs = values[arithmetic.lhs], rhs = values[arithmetic.rhs];
    auto wrapping = [&](auto op) {
      return static_cast<int64_t>(op(static_cast<uint64_t>(lhs), static_cast<uint64_t>(rhs)));
    };
    switch (arithmetic.op) {
    case step::Arithmetic::Add:
      result = wrapping(std::plus());
      break;
    case step::Arithmetic::Multiply:
      result = wrapping(std::multiplies());
      break;
    case step::Arithmetic::Remainder:
      if (rhs == 0)
        return {Status::Fault, errorAt(function.location, "the launch plan divides by zero")};
      // The processor traps on the least integer divided by -1.
      result = rhs == -1 ? 0 : lhs % rhs;
      break;
    case step::Arithmetic::Equal:
      result = lhs == rhs;
      break;
    case step::Arithmetic::Less:
      result = lhs < rhs;
      break;
    case step::Arithmetic::Or:
      result = lhs | rhs;
      break;
    }
    return {};
  }

  Status take(const step::Require &require, int64_t &) {
    if (values[require.condition] != 0)
      return {};
    std::string message = require.text.front();
    for (size_t i = 0; i < require.values.size(); ++i)
      message += std::to_string(values[require.values[i]]) + require.text[i + 1];
    return {require.code, message};
  }

  Status take(const step::LaunchKernel &kernel, int64_t &) {
    Launch launch{.regions = regions, .stream = call.stream};
    for (size_t axis = 0; axis < 3; ++axis) {
      HEDDLE_PROPAGATE(narrow(kernel.grid[axis], "grid extent", launch.grid[axis]));
      HEDDLE_PROPAGATE(narrow(kernel.block[axis], "block extent", launch.block[axis]));
    }
    HEDDLE_PROPAGATE(narrow(kernel.sharedBytes, "shared memory size", launch.dynamicSharedBytes));
    if (std::ranges::count(launch.grid, 0U) != 0)
      return {};

    std::vector<std::span<const std::byte>> operands;
    operands.reserve(kernel.operands.size());
    for (step::LaunchKernel::Operand operand : kernel.operands)
      operands.push_back(std::as_bytes(std::span(&values[operand.value], 1)).first(operand.bytes));
    launch.arguments = operands;
    return modules[kernel.image]->launch(kernel.symbol, launch);
  }

  Status narrow(step::Value value, const char *what, uint32_t &result) const {
    if (!std::in_range<uint32_t>(values[value]))
      return {Status::Refused,
              errorAt(function.location, std::to_string(values[value]) + " is no valid " + what)};
    result = static_cast<uint32_t>(values[value]);
    return {};
  }

  const Function &function;
  std::span<const std::unique_ptr<Module>> modules;
  const Call &call;
  std::vector<int64_t> values;
  std::vector<Region> regions;
};

} // namespace

Status verifyPlan(const Function &function, size_t numImages) {
  for (Verifier verifier{function, numImages}; verifier.position < function.plan.size();
       ++verifier.position)
    if (!std::visit(verifier, function.plan[verifier.position]))
      return {Status::Refused,
              errorAt({}, "the bundle is damaged: step " + std::to_string(verifier.position) +
                              " of '" + function.name + "' is malformed")};
  return {};
}

Status runPlan(const Function &function, std::span<const std::unique_ptr<Module>> modules,
               const Call &call) {
  return Interpreter(function, modules, call).run();
}

std::string errorAt(std::string_view location, std::string_view text) {
  return std::string(location) + (location.empty() ? "error: " : ": error: ") + std::string(text) +
         "\n";
}

} // namespace heddle::runtime
