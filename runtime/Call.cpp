#include "runtime/Call.h"

#include <algorithm>

namespace heddle::runtime {

std::string formatShape(std::span<const int64_t> shape) {
  std::string text;
  for (int64_t extent : shape)
    text += (text.empty() ? "" : "x") + (extent == -1 ? "?" : std::to_string(extent));
  return shape.empty() ? "()" : text;
}

static Status checkCount(const Function &function, const char *verb, const char *what,
                         size_t expected, size_t given) {
  if (given == expected)
    return {};
  return {Status::Refused,
          errorAt(function.location, "'" + function.name + verb + std::to_string(expected) + what +
                                         ", but got " + std::to_string(given))};
}

static Status checkBlock(const Function &function, const Call &call) {
  for (size_t axis = 0; axis < 3; ++axis)
    if (uint32_t own = function.block[axis], asked = call.block[axis]; own && asked && asked != own)
      return {Status::Refused, errorAt(function.location,
                                       "'" + function.name + "' is compiled for a block size of " +
                                           std::to_string(own) + " along " + "xyz"[axis] +
                                           ", not " + std::to_string(asked))};
  return {};
}

static Status checkArray(const Function &function, size_t index, const Argument &argument) {
  const Parameter &parameter = function.parameters[index];
  auto refuse = [&](Status::Code code, const std::string &text) {
    return Status{code, errorAt(parameter.location, "argument " + std::to_string(index) + text)};
  };
  bool ranked = parameter.kind == Parameter::ShapedArray;
  // A kernel's plan checks the rest itself.
  if (function.takesGrid)
    return ranked && argument.shape.size() != parameter.shape.size()
               ? refuse(Status::Refused,
                        " must have rank " + std::to_string(parameter.shape.size()) +
                            ", but has rank " + std::to_string(argument.shape.size()))
               : Status();

  auto fits = [](int64_t given, int64_t declared) { return declared < 0 || given == declared; };
  if (ranked && !std::ranges::equal(argument.shape, parameter.shape, fits))
    return refuse(Status::Fault, " must have the shape " + formatShape(parameter.shape) +
                                     ", but has " + formatShape(argument.shape) +
                                     "; reshape it, or compile the program for that shape");
  if (argument.value % arrayAlignment != 0 && argument.storageBytes != 0)
    return refuse(Status::Refused, " must be aligned to 16 bytes");
  return {};
}

Status checkCall(const Function &function, const Call &call) {
  HEDDLE_PROPAGATE(checkCount(function, "' takes ", " arguments", function.parameters.size(),
                              call.arguments.size()));
  HEDDLE_PROPAGATE(checkCount(function, "' needs places for ", " results", function.results.size(),
                              call.results.size()));
  for (size_t i = 0; i < call.arguments.size(); ++i)
    if (Parameter::Kind kind = function.parameters[i].kind;
        kind == Parameter::ShapedArray || kind == Parameter::UnrankedArray)
      HEDDLE_PROPAGATE(checkArray(function, i, call.arguments[i]));
  return checkBlock(function, call);
}

} // namespace heddle::runtime
