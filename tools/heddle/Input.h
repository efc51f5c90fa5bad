// One `--input`, read and checked against its parameter.
#pragma once

#include "host/ScalarType.h"
#include "runtime/Call.h"
#include "tools/heddle/Array.h"

namespace heddle::cli {

struct Input {
  /// A number's bits, if there is no array.
  uint64_t bits = 0;
  std::optional<Array> array;
  /// The type of the array's elements, unless neither the file nor the parameter tells.
  const host::ScalarType *element = nullptr;
};

/// `index` counts parameters, and seeds random data. Extents and divisibility are the plan's to
/// check.
Input readInput(const std::string &text, const runtime::Parameter &parameter, size_t index);
std::vector<Input> readInputs(const runtime::Function &function,
                              const std::vector<std::string> &texts);
/// They point into `inputs`.
std::vector<runtime::Argument> argumentsOf(std::vector<Input> &inputs);

/// An array with no extents or data yet. `name` is the type's, with the `u` of an unsigned one.
Input typedArray(std::string_view name, const host::ScalarType &element);

/// One line: the shape and type, the range, the mean and the first values.
std::string summarize(const Array &array, const host::ScalarType *element);

} // namespace heddle::cli
