// The runtime converts floats without LLVM. These tests hold it to `APFloat`.
#include "runtime/Elements.h"

#include "llvm/ADT/APFloat.h"

#include <cmath>
#include <gtest/gtest.h>
#include <limits>

using heddle::runtime::ElementType;
using llvm::APFloat;
using Limits = std::numeric_limits<double>;

namespace {

const std::map<std::string, APFloat::Semantics> formats = {
    {"f8E4M3FN", APFloat::S_Float8E4M3FN}, {"f8E4M3FNUZ", APFloat::S_Float8E4M3FNUZ},
    {"f8E5M2", APFloat::S_Float8E5M2},     {"f8E5M2FNUZ", APFloat::S_Float8E5M2FNUZ},
    {"f16", APFloat::S_IEEEhalf},          {"bf16", APFloat::S_BFloat},
    {"f32", APFloat::S_IEEEsingle},        {"f64", APFloat::S_IEEEdouble}};

const llvm::fltSemantics &formatOf(const ElementType &type) {
  return APFloat::EnumToSemantics(formats.at(std::string(type.name)));
}

double referenceValue(const ElementType &type, uint64_t code) {
  return APFloat(formatOf(type), llvm::APInt(type.bits, code)).convertToDouble();
}

/// Of the value with either sign.
void expectRounding(const ElementType &type, double magnitude) {
  for (double value : {magnitude, -magnitude}) {
    APFloat rounded(value);
    bool losesInfo = false;
    rounded.convert(formatOf(type), APFloat::rmNearestTiesToEven, &losesInfo);
    ASSERT_EQ(type.fromFloat(value), rounded.bitcastToAPInt().getZExtValue())
        << type.name << " from " << std::hexfloat << value;
  }
}

void expectRoundingAround(const ElementType &type, double value) {
  for (double each : {std::nextafter(value, 0.0), value, std::nextafter(value, Limits::infinity())})
    expectRounding(type, each);
}

std::vector<ElementType> floatsUpTo(unsigned bits) {
  std::vector<ElementType> found;
  for (const ElementType &type : heddle::runtime::elementTypes())
    if (type.kind == ElementType::Float && type.bits <= bits)
      found.push_back(type);
  return found;
}

TEST(Elements, EveryCodeHasItsValue) {
  for (const ElementType &type : floatsUpTo(16))
    for (uint64_t code = 0; code >> type.bits == 0; ++code) {
      double value = type.toFloat(code), expected = referenceValue(type, code);
      ASSERT_TRUE(std::isnan(expected)
                      ? std::isnan(value)
                      : value == expected && std::signbit(value) == std::signbit(expected))
          << type.name << " " << code << " is " << expected << ", not " << value;
    }
}

TEST(Elements, EveryValueAndTieRoundsToNearestEven) {
  for (const ElementType &type : floatsUpTo(16))
    for (uint64_t code = 0; code <= type.format.largest && !HasFailure(); ++code) {
      double value = referenceValue(type, code);
      // The tie above the largest value is where overflow starts.
      double step = code < type.format.largest ? referenceValue(type, code + 1) - value
                                               : value - referenceValue(type, code - 1);
      for (double point : {value, value + step / 2, value + step})
        expectRoundingAround(type, point);
    }
}

TEST(Elements, UnderflowOverflowInfinityAndNan) {
  ASSERT_EQ(floatsUpTo(64).size(), formats.size());
  for (const ElementType &type : floatsUpTo(64)) {
    for (int exponent = -1074; exponent <= 1023 && !HasFailure(); ++exponent)
      expectRoundingAround(type, std::ldexp(1.0, exponent));
    for (double value : {0.0, Limits::max(), Limits::infinity(), Limits::quiet_NaN()})
      expectRounding(type, value);
  }
}

} // namespace
