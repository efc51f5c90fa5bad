// The rules for subnormals, NaNs and clamping that floating-point instructions share.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace heddle::sim::ptx {

template <typename T>
T flushSubnormal(T value) {
  return std::abs(value) < std::numeric_limits<T>::min() ? std::copysign(T{0}, value) : value;
}

/// Whatever went in, a single-precision NaN comes out with these bits.
inline float canonical(float value) {
  return std::isnan(value) ? std::bit_cast<float>(uint32_t{0x7fffffff}) : value;
}
inline double canonical(double value) { return value; }

/// `.sat`, which turns a NaN into zero.
template <typename T>
T clampToUnit(T value) {
  return value > 0 ? std::min(value, T{1}) : T{0};
}

/// `.relu`, which keeps a NaN.
template <typename T>
T clampNegative(T value) {
  return value <= 0 ? T{0} : value;
}

/// `min` and `max`. A number beats a NaN unless `propagatesNan`, and -0 is below +0.
template <typename T>
T chooseExtreme(T a, T b, bool isMax, bool propagatesNan) {
  bool aIsLower = a < b || (a == b && std::signbit(a));
  T chosen = aIsLower == isMax ? b : a;
  chosen = std::isnan(a) ? (propagatesNan ? a : b) : chosen;
  return std::isnan(b) ? (propagatesNan ? b : a) : chosen;
}

} // namespace heddle::sim::ptx
