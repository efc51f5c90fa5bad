// How large a program may be. docs/limits.md lists these beside the other limits.
#pragma once

#include <cstddef>

namespace heddle::limits {

constexpr size_t sourceBytes = size_t{1} << 30;
/// Of brackets, and of calls.
constexpr size_t nesting = 256;
/// Of one affine expression, into which MLIR's parser recurses as it does into brackets.
constexpr size_t affineOperators = 10000;
/// In one function, once its calls are inlined.
constexpr size_t operations = 1000000;

} // namespace heddle::limits
