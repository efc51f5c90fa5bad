// The `--input`s, read and checked against their parameters.
#pragma once

#include "tools/heddle/Array.h"

namespace heddle::cli {

/// A number's bits, or an array.
using Input = std::variant<uint64_t, Array>;

/// Extents and divisibility are the plan's to check.
std::vector<Input> readInputs(const runtime::Function &function,
                              const std::vector<std::string> &texts);
/// They point into `inputs`.
std::vector<runtime::Argument> argumentsOf(std::vector<Input> &inputs);

/// An array with no data yet.
Array typedArray(const runtime::ElementType &element, std::vector<int64_t> shape);

/// One line: the shape and type, the range, the mean and the first values.
std::string summarize(const Array &array);

} // namespace heddle::cli
