#include "runtime/Call.h"

#include <algorithm>

namespace heddle::runtime {

std::string formatShape(std::span<const int64_t> shape) {
  std::string text;
  for (int64_t extent : shape)
    text += (text.empty() ? "" : "x") + (extent == -1 ? "?" : std::to_string(extent));
  return shape.empty() ? "()" : text;
}

bool fitsShape(std::span<const int64_t> shape, const Parameter &declared) {
  auto fits = [](int64_t given, int64_t wanted) { return wanted < 0 || given == wanted; };
  return declared.kind != Parameter::ShapedArray || std::ranges::equal(shape, declared.shape, fits);
}

static Status checkArray(const Function &function, size_t index, const Argument &argument) {
  const Parameter &parameter = function.parameters[index];
  // A kernel's plan checks all but the rank itself.
  if (function.takesGrid) {
    if (parameter.kind == Parameter::ShapedArray && argument.shape.size() != parameter.shape.size())
      return refusal(parameter.location, "argument ", index, " must have rank ",
                     parameter.shape.size(), ", but has rank ", argument.shape.size());
    return {};
  }
  if (!fitsShape(argument.shape, parameter))
    return {Status::Fault,
            errorAt(parameter.location, "argument ", index, " must have the shape ",
                    formatShape(parameter.shape), ", but has ", formatShape(argument.shape),
                    "; reshape it, or compile the program for that shape")};
  if (argument.value % arrayAlignment != 0 && argument.storageBytes != 0)
    return refusal(parameter.location, "argument ", index, " must be aligned to 16 bytes");
  return {};
}

Status checkCall(const Function &function, const Call &call) {
  if (call.arguments.size() != function.parameters.size())
    return refusal(function.location, "'", function.name, "' takes ", function.parameters.size(),
                   " arguments, but got ", call.arguments.size());
  if (call.results.size() != function.results.size())
    return refusal(function.location, "'", function.name, "' needs places for ",
                   function.results.size(), " results, but got ", call.results.size());
  for (size_t i = 0; i < call.arguments.size(); ++i)
    if (function.parameters[i].hasShape())
      HEDDLE_PROPAGATE(checkArray(function, i, call.arguments[i]));
  for (size_t axis = 0; axis < 3; ++axis)
    if (uint32_t own = function.block[axis], asked = call.block[axis]; own && asked && asked != own)
      return refusal(function.location, "'", function.name, "' is compiled for a block size of ",
                     own, " along ", "xyz"[axis], ", not ", asked);
  return {};
}

} // namespace heddle::runtime
