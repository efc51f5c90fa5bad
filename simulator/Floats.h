// Floating-point formats that the host lacks, rounding to them, and the rules for special values.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace heddle::sim {

/// The first four are in the order of the table that gives the host's modes, in ptx/Float.cpp.
enum class Rounding : uint8_t { NearestEven, Zero, Down, Up, NearestAway };

struct FloatFormat {
  /// What the highest exponent encodes.
  enum Specials : uint8_t {
    InfinityAndNan,
    /// Numbers, but for a NaN with every bit set.
    NanOnly,
    /// Numbers alone.
    None,
  };
  uint8_t exponentBits = 0;
  uint8_t fractionBits = 0;
  Specials specials = InfinityAndNan;

  bool operator==(const FloatFormat &) const = default;
  int bias() const { return (1 << (exponentBits - 1)) - 1; }
  uint64_t signBit() const { return uint64_t{1} << (exponentBits + fractionBits); }
  uint64_t infinity() const { return signBit() - (uint64_t{1} << fractionBits); }
  /// The NaN that GPUs produce. A format with no NaN gives its largest number.
  uint64_t nan() const { return signBit() - 1; }
  uint64_t largest() const {
    return specials == InfinityAndNan ? infinity() - 1 : nan() - (specials == NanOnly ? 1 : 0);
  }

  /// Exact.
  double decode(uint64_t bits) const;
  /// With `finite`, and in a format without infinities, what is too large becomes `largest`.
  uint64_t encode(double value, Rounding rounding = Rounding::NearestEven,
                  bool finite = false) const;
  uint64_t encodeInteger(bool negative, uint64_t magnitude, Rounding rounding) const;
  /// Turns a subnormal into a zero of its sign.
  uint64_t flush(uint64_t bits) const { return (bits & infinity()) == 0 ? bits & signBit() : bits; }
};

constexpr FloatFormat float64{11, 52};
constexpr FloatFormat float32{8, 23};
constexpr FloatFormat tensorFloat32{8, 10};
constexpr FloatFormat float16{5, 10};
constexpr FloatFormat bfloat16{8, 7};
constexpr FloatFormat floatE5M2{5, 2};
constexpr FloatFormat floatE4M3{4, 3, FloatFormat::NanOnly};
constexpr FloatFormat floatE3M2{3, 2, FloatFormat::None};
constexpr FloatFormat floatE2M3{2, 3, FloatFormat::None};
constexpr FloatFormat floatE2M1{2, 1, FloatFormat::None};

/// E8M0, the format of block scales: an exponent alone, with no sign and no zero.
double decodePowerOfTwo(uint8_t bits);
/// Of the magnitude, rounded toward zero or up. Without `finite`, what is too large becomes NaN.
uint8_t encodePowerOfTwo(double value, Rounding rounding, bool finite);

/// `a * b + c` for an exact product, rounded so that rounding it again to a much narrower format
/// gives what one rounding would have.
double multiplyAddForNarrowing(double a, double b, double c);

double roundToInteger(double value, Rounding rounding);

// The rules for subnormals, NaNs and clamping that instructions share.

template <typename T>
T flushSubnormal(T value) {
  return std::abs(value) < std::numeric_limits<T>::min() ? std::copysign(T{0}, value) : value;
}

/// On NVIDIA's GPUs, a single-precision NaN comes out with these bits, whatever went in.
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

// The conversions that kernels spend their time in, in forms that vectorise.

inline float halfToFloat(uint16_t half) {
  uint32_t magnitude = half & 0x7fffU;
  uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 224U << 23 : 112U << 23);
  auto tiny =
      std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
  return std::bit_cast<float>((magnitude < 0x400 ? tiny : normal) | (half & 0x8000U) << 16);
}

inline uint32_t floatToHalf(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  uint32_t magnitude = bits & 0x7fffffff;
  uint32_t normal = (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // Floats just above one half are spaced as subnormal halves are, so this sum does the rounding.
  uint32_t tiny = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7ff;
  uint32_t rounded = magnitude < 113U << 23 ? tiny : normal;
  rounded = magnitude >= 143U << 23 ? 0x7c00 : rounded;
  return magnitude > 0x7f800000 ? 0x7fff : rounded | (bits >> 16 & 0x8000);
}

inline float bfloatToFloat(uint16_t bfloat) { return std::bit_cast<float>(uint32_t{bfloat} << 16); }

inline uint32_t floatToBfloat(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

} // namespace heddle::sim
