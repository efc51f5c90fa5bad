#include "compiler/thread/Float8.h"

#include <cmath>

namespace heddle::thread {

using Predicate = arith::CmpIPredicate;

bool isSupportedFloat8(Type type) {
  return isa<Float8E4M3FNType, Float8E5M2Type, Float8E4M3FNUZType, Float8E5M2FNUZType>(type);
}

bool hasNegativeZero(Type float8) { return !isa<Float8E4M3FNUZType, Float8E5M2FNUZType>(float8); }

Value widenFloat8(ThreadBuilder &b, Value bits, Type from) {
  Type i16 = b.getI16Type(), f16 = b.getF16Type();
  Value high = arith::ShLIOp::create(b, b.resize(bits, i16), b.integer(i16, 8));
  if (isa<Float8E5M2Type>(from))
    return b.bitcast(high, f16);
  // With the fields in place, one multiplication corrects the bias, of subnormals too.
  auto scale = [&](Value fields, float factor) -> Value {
    return arith::MulFOp::create(b, b.bitcast(fields, f16), b.constant(b.getF16FloatAttr(factor)));
  };
  Value wide;
  if (isa<Float8E5M2FNUZType>(from)) {
    // Its largest exponent would be f16's infinity.
    Value isLargest = b.compare(Predicate::eq, b.mask(high, 0x7C00), 0x7C00);
    wide = b.select(isLargest, b.bitcast(b.add(high, -0x400), f16), scale(high, 0.5));
  } else {
    Value moved = b.mask(arith::ShRSIOp::create(b, high, b.integer(i16, 1)), 0xBFFF);
    wide = scale(moved, hasNegativeZero(from) ? 256 : 128);
  }
  Value isNan = hasNegativeZero(from) ? b.compare(Predicate::eq, b.mask(high, 0x7F00), 0x7F00)
                                      : b.compare(Predicate::eq, high, 0x8000);
  return b.select(isNan, b.constant(b.getF16FloatAttr(NAN)), wide);
}

Value narrowToFloat8(ThreadBuilder &b, Value value, Type to, bool towardZero) {
  const llvm::fltSemantics &format = cast<FloatType>(to).getFloatSemantics();
  int mantissa = int(APFloat::semanticsPrecision(format)) - 1, dropped = 23 - mantissa;
  int minExponent = APFloat::semanticsMinExponent(format);
  auto largest = std::bit_cast<int32_t>(APFloat::getLargest(format).convertToFloat());
  auto shiftRight = [&](Value x, int count) { return arith::ShRUIOp::create(b, x, b.i32(count)); };

  Value bits = b.bitcast(value, b.getI32Type()), magnitude = b.mask(bits, 0x7FFFFFFF);
  Value clamped = arith::MinUIOp::create(b, magnitude, b.i32(largest));
  Value normal = b.add(clamped, -(int64_t(126 + minExponent) << 23));
  Value units =
      arith::MulFOp::create(b, b.bitcast(clamped, b.getF32Type()),
                            b.constant(b.getF32FloatAttr(std::ldexp(1.F, mantissa - minExponent))));
  if (!towardZero) {
    // Just under a half, and one more if the last kept bit is odd.
    normal = b.add(b.add(normal, (1 << (dropped - 1)) - 1), b.mask(shiftRight(normal, dropped), 1));
    units = math::RoundEvenOp::create(b, units);
  }
  Value isSubnormal = b.compare(Predicate::ult, clamped, int64_t(127 + minExponent) << 23);
  Value result = b.select(isSubnormal, arith::FPToSIOp::create(b, b.getI32Type(), units),
                          shiftRight(normal, dropped));
  Value withSign = arith::OrIOp::create(b, result, b.mask(shiftRight(bits, 24), 0x80));
  result = hasNegativeZero(to) ? withSign
                               : b.select(b.compare(Predicate::eq, result, 0), result, withSign);
  result = b.select(b.compare(Predicate::ugt, magnitude, 0x7F800000),
                    b.i32(hasNegativeZero(to) ? 0x7F : 0x80), result);
  return b.resize(result, b.getI8Type());
}

Value truncateFloat(ThreadBuilder &b, Value value, Type to, bool toOdd) {
  Type word = b.getIntegerType(to.getIntOrFloatBitWidth());
  Value nearest = arith::TruncFOp::create(b, to, value);
  Value rounded = math::AbsFOp::create(b, arith::ExtFOp::create(b, value.getType(), nearest));
  Value exact = math::AbsFOp::create(b, value);
  auto oneIf = [&](arith::CmpFPredicate relation) {
    return b.resize(arith::CmpFOp::create(b, relation, rounded, exact), word);
  };
  Value bits = arith::SubIOp::create(b, b.bitcast(nearest, word), oneIf(arith::CmpFPredicate::OGT));
  if (toOdd)
    bits = arith::OrIOp::create(b, bits, oneIf(arith::CmpFPredicate::ONE));
  return b.bitcast(bits, to);
}

} // namespace heddle::thread
