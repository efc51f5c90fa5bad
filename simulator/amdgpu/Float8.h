// AMD's 8-bit floats: "fp8" has four exponent bits and "bf8" five. Later chips have the OCP
// formats. Those of gfx942 have a bias that is larger by one, no infinity, and a NaN for -0.
#pragma once

#include "simulator/Floats.h"
#include "simulator/amdgpu/Chip.h"

#include <cmath>

namespace heddle::sim::amdgpu {

class Float8 {
public:
  Float8(const Chip &chip, bool isBf8)
      : format(isBf8 ? floatE5M2 : floatE4M3), isOcp(chip.bit != gfx942) {
    if (!isOcp)
      format.specials = FloatFormat::None;
  }

  float decode(uint8_t bits) const {
    if (isOcp)
      return static_cast<float>(format.decode(bits));
    return bits == sign ? NAN : static_cast<float>(format.decode(bits) / 2);
  }

  /// What is too large becomes an infinity, or a NaN where there is none, unless it `saturates`.
  uint8_t encode(double value, bool saturates) const {
    value *= isOcp ? 1 : 2;
    saturates &= std::isfinite(value);
    uint8_t bits = format.encode(value, Rounding::NearestEven, saturates);
    FloatFormat unbounded{float32.exponentBits, format.fractionBits};
    bool fits = saturates || unbounded.decode(unbounded.encode(std::abs(value))) <=
                                 format.decode(format.largest());
    if (!isOcp)
      return !fits ? sign : bits == sign ? 0 : bits;
    return fits || format == floatE5M2 ? bits : bits | format.nan();
  }

private:
  static constexpr uint8_t sign = 0x80;
  FloatFormat format;
  bool isOcp;
};

} // namespace heddle::sim::amdgpu
