#include "simulator/Floats.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace heddle::sim {

double FloatFormat::decode(uint64_t bits) const {
  if (*this == float64)
    return std::bit_cast<double>(bits);
  uint64_t magnitude = bits & (signBit() - 1);
  double sign = (bits & signBit()) != 0 ? -1 : 1;
  if (magnitude > largest())
    return specials == InfinityAndNan && magnitude == infinity()
               ? sign * std::numeric_limits<double>::infinity()
               : std::numeric_limits<double>::quiet_NaN();
  // A subnormal has the scale of the lowest normal exponent, without the leading one.
  uint64_t exponent = std::max<uint64_t>(magnitude >> fractionBits, 1);
  uint64_t significand = magnitude - ((exponent - 1) << fractionBits);
  auto scale = std::bit_cast<double>((exponent + float64.bias() - bias() - fractionBits) << 52);
  return sign * static_cast<double>(static_cast<int64_t>(significand)) * scale;
}

/// Whether a directed rounding moves a number of that sign away from zero.
static bool pointsOutward(Rounding rounding, bool negative) {
  return rounding == (negative ? Rounding::Down : Rounding::Up);
}

static bool isNearest(Rounding rounding) {
  return rounding == Rounding::NearestEven || rounding == Rounding::NearestAway;
}

/// Rounds `significand` times two to the `exponent`.
static uint64_t encodeScaled(const FloatFormat &format, bool negative, uint64_t significand,
                             int exponent, Rounding rounding, bool finite) {
  uint64_t sign = negative ? format.signBit() : 0;
  if (significand == 0)
    return sign;
  int zeros = std::countl_zero(significand);
  significand <<= zeros;
  int biased = exponent + 63 - zeros + format.bias();
  int dropped = 63 - format.fractionBits + std::max(1 - biased, 0);
  uint64_t kept = dropped < 64 ? significand >> dropped : 0;
  // What is dropped, as a fraction of the last place.
  uint64_t rest = dropped <= 64 ? significand << (64 - dropped) : 1;
  constexpr uint64_t half = uint64_t{1} << 63;
  bool tieGoesUp = rounding == Rounding::NearestAway || (kept & 1) != 0;
  bool goesUp = isNearest(rounding) ? rest > half || (rest == half && tieGoesUp)
                                    : rest != 0 && pointsOutward(rounding, negative);
  // The leading one, and a carry out of the fraction, add to the exponent.
  uint64_t magnitude = (static_cast<uint64_t>(std::max(biased - 1, 0)) << format.fractionBits) +
                       kept + (goesUp ? 1 : 0);
  if (magnitude <= format.largest())
    return sign | magnitude;
  bool overflows = !finite && (isNearest(rounding) || pointsOutward(rounding, negative));
  return sign | (overflows ? format.infinity() : format.largest());
}

uint64_t FloatFormat::encode(double value, Rounding rounding, bool finite) const {
  auto bits = std::bit_cast<uint64_t>(value);
  if (*this == float64)
    return bits;
  if (std::isnan(value))
    return nan();
  finite |= specials != InfinityAndNan;
  bool negative = std::signbit(value);
  if (std::isinf(value))
    return (negative ? signBit() : 0) | (finite ? largest() : infinity());
  uint64_t magnitude = bits & (float64.signBit() - 1);
  uint64_t exponent = std::max<uint64_t>(magnitude >> 52, 1);
  return encodeScaled(*this, negative, magnitude - ((exponent - 1) << 52),
                      static_cast<int>(exponent) - float64.bias() - 52, rounding, finite);
}

uint64_t FloatFormat::encodeInteger(bool negative, uint64_t magnitude, Rounding rounding) const {
  return encodeScaled(*this, negative, magnitude, 0, rounding, /*finite=*/false);
}

constexpr int powerBias = 127;

double decodePowerOfTwo(uint8_t bits) {
  return bits == UINT8_MAX ? std::numeric_limits<double>::quiet_NaN()
                           : std::ldexp(1.0, bits - powerBias);
}

uint8_t encodePowerOfTwo(double value, Rounding rounding, bool finite) {
  if (std::isnan(value))
    return UINT8_MAX;
  double magnitude = std::clamp(std::abs(value), 0x1p-127, 0x1p128);
  int exponent = std::ilogb(magnitude);
  exponent += rounding == Rounding::Up && magnitude != std::ldexp(1.0, exponent) ? 1 : 0;
  return std::min(exponent + powerBias, finite ? UINT8_MAX - 1 : UINT8_MAX);
}

double multiplyAddForNarrowing(double a, double b, double c) {
  double product = a * b;
  double sum = product + c;
  double fromC = sum - product;
  double error = (product - (sum - fromC)) + (c - fromC);
  // Rounding to odd keeps an inexact sum off every tie of a narrower format.
  if (!std::isfinite(sum) || error == 0 || (std::bit_cast<uint64_t>(sum) & 1) != 0)
    return sum;
  return std::nextafter(sum, std::copysign(std::numeric_limits<double>::infinity(), error));
}

double roundToInteger(double value, Rounding rounding) {
  switch (rounding) {
  case Rounding::Zero:
    return std::trunc(value);
  case Rounding::Down:
    return std::floor(value);
  case Rounding::Up:
    return std::ceil(value);
  case Rounding::NearestAway:
    return std::round(value);
  default:
    return std::nearbyint(value);
  }
}

} // namespace heddle::sim
