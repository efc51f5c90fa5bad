// Casts that `arith` lacks, or for which there is a faster way: of 8-bit floats, toward zero, and
// from integers to half floats.
#include "compiler/thread/Lowering.h"

#include <cmath>

namespace heddle::thread {

using namespace tile;
using Predicate = arith::CmpIPredicate;

namespace {

/// From the i8 that holds it to f16, which is exact. Upstream expands only fp4 and e8m0.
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
    Value isLargest = b.equals(b.mask(high, 0x7C00), 0x7C00);
    wide = b.select(isLargest, b.bitcast(b.add(high, -0x400), f16), scale(high, 0.5));
  } else {
    Value moved = b.mask(arith::ShRSIOp::create(b, high, b.integer(i16, 1)), 0xBFFF);
    wide = scale(moved, hasNegativeZero(from) ? 256 : 128);
  }
  Value isNan =
      hasNegativeZero(from) ? b.equals(b.mask(high, 0x7F00), 0x7F00) : b.equals(high, 0x8000);
  return b.select(isNan, b.constant(b.getF16FloatAttr(NAN)), wide);
}

/// From f32, rounding once, and saturating at the largest finite value.
Value narrowToFloat8(ThreadBuilder &b, Value value, Type to, bool towardZero) {
  const llvm::fltSemantics &format = cast<FloatType>(to).getFloatSemantics();
  int mantissa = int(APFloat::semanticsPrecision(format)) - 1, dropped = 23 - mantissa;
  int minExponent = APFloat::semanticsMinExponent(format);
  auto largest = std::bit_cast<int32_t>(APFloat::getLargest(format).convertToFloat());

  Value bits = b.bitcast(value, b.getI32Type()), magnitude = b.mask(bits, 0x7FFFFFFF);
  Value clamped = arith::MinUIOp::create(b, magnitude, b.i32(largest));
  Value normal = b.add(clamped, -(int64_t(126 + minExponent) << 23));
  Value units =
      arith::MulFOp::create(b, b.bitcast(clamped, b.getF32Type()),
                            b.constant(b.getF32FloatAttr(std::ldexp(1.F, mantissa - minExponent))));
  if (!towardZero) {
    // Just under a half, and one more if the last kept bit is odd.
    normal =
        b.add(b.add(normal, (1 << (dropped - 1)) - 1), b.mask(b.shiftRight(normal, dropped), 1));
    units = math::RoundEvenOp::create(b, units);
  }
  Value isSubnormal = b.compare(Predicate::ult, clamped, int64_t(127 + minExponent) << 23);
  Value result = b.select(isSubnormal, arith::FPToSIOp::create(b, b.getI32Type(), units),
                          b.shiftRight(normal, dropped));
  Value withSign = arith::OrIOp::create(b, result, b.mask(b.shiftRight(bits, 24), 0x80));
  result = hasNegativeZero(to) ? withSign : b.select(b.equals(result, 0), result, withSign);
  result = b.select(b.compare(Predicate::ugt, magnitude, 0x7F800000),
                    b.i32(hasNegativeZero(to) ? 0x7F : 0x80), result);
  return b.resize(result, b.getI8Type());
}

/// Rounds toward zero, to 16 or 32 bits. `toOdd` then sets the last bit of an inexact result, so
/// that a second rounding gives what a single one would have.
Value truncateFloat(ThreadBuilder &b, Value value, Type to, bool toOdd = false) {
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

bool isFloat8(Type type) { return getElementTypeOrSelf(type).isFloat(8); }

Value castFloat(ThreadBuilder &b, Value value, Type to) {
  if (value.getType() == to)
    return value;
  if (elementBytes(value) < 4 && elementBytes(to) < 4)
    return arith::TruncFOp::create(b, to, castFloat(b, value, b.getF32Type()));
  return arith::ExtFOp::create(b, to, value);
}

/// Conversion instructions take two values.
void lowerInPairs(Lowering &l, Operation *op, function_ref<Registers(Registers)> convert) {
  ArrayRef<Value> source = l[op->getOperand(0)];
  Registers result;
  for (size_t i = 0; i < source.size(); i += 2)
    result.append(convert({source[i], source[std::min(i + 1, source.size() - 1)]}));
  result.resize(source.size());
  l.define(op->getResult(0), result);
}

void lowerWiden(Lowering &l, arith::ExtFOp op) {
  Type from = getElementTypeOrSelf(op.getIn()), to = getElementTypeOrSelf(op);
  lowerInPairs(l, op, [&](const Registers &pair) {
    Registers halves = l.emitter.widenToHalf(pair, from);
    if (halves.empty())
      halves = {widenFloat8(l.b, pair[0], from), widenFloat8(l.b, pair[1], from)};
    return Registers{castFloat(l.b, halves[0], to), castFloat(l.b, halves[1], to)};
  });
}

/// Converting a word to f32 is many times as fast as converting anything to a half float. No
/// integer that f32 would round stays finite in f16, so this rounds once. Returns whether the op is
/// of that kind.
bool lowerThroughSingle(Lowering &l, Operation *op) {
  ThreadBuilder &b = l.b;
  Type to = getElementTypeOrSelf(op->getResult(0));
  if (!l.chip.convertsWordsFast ||
      elementBytes(op->getOperand(0)) > (to.isF16() ? 4 : (to.isBF16() ? 2 : 0)))
    return false;
  lowerInPairs(l, op, [&](Registers pair) {
    bool isSigned = isa<arith::SIToFPOp>(op);
    for (Value &value : pair) {
      if (elementBytes(value) < 4)
        value = l.emitter.pin(isSigned ? arith::ExtSIOp::create(b, b.getI32Type(), value)
                                       : b.toI32(value));
      value = isSigned ? Value(arith::SIToFPOp::create(b, b.getF32Type(), value))
                       : arith::UIToFPOp::create(b, b.getF32Type(), value);
    }
    return l.emitter.narrowFromFloat(pair, to, /*towardZero=*/false);
  });
  return true;
}

/// Quantised weights are a few bits of a word. Put into the fraction of a power of two, a pair of
/// them needs no conversion, only a subtraction. Returns whether the op is of that kind.
bool lowerFieldsToHalves(Lowering &l, Operation *op) {
  ThreadBuilder &b = l.b;
  auto half = cast<FloatType>(getElementTypeOrSelf(op->getResult(0)));
  auto field = op->getOperand(0).getDefiningOp<arith::AndIOp>();
  APInt mask;
  if (!field || half.getWidth() != 16 || elementBytes(field) < 2 ||
      !matchPattern(field.getRhs(), m_ConstantInt(&mask)) ||
      !mask.isIntN(half.getFPMantissaWidth() - 1))
    return false;
  auto twice = [&](const APInt &bits) { return b.i32(int64_t(bits.getZExtValue()) * 0x10001); };
  Value bias = twice(
      APFloat(half.getFloatSemantics(), 1 << (half.getFPMantissaWidth() - 1)).bitcastToAPInt());
  Type pair = VectorType::get(2, half), word = b.getIntegerType(16);
  Registers results;
  for (ArrayRef<Value> rest = l[field.getLhs()]; !rest.empty(); rest = rest.drop_front(2)) {
    Value both = b.pack({b.resize(rest[0], word), b.resize(rest[1], word)})[0];
    both = arith::OrIOp::create(b, arith::AndIOp::create(b, both, twice(mask)), bias);
    both = arith::SubFOp::create(b, b.bitcast(both, pair), b.bitcast(bias, pair));
    results.append(b.unpack(b.bitcast(both, b.getI32Type()), half));
  }
  l.define(op->getResult(0), results);
  return true;
}

void lowerNarrow(Lowering &l, NarrowOp op) {
  ThreadBuilder &b = l.b;
  Type from = getElementTypeOrSelf(op.getSource()), to = getElementTypeOrSelf(op);
  bool towardZero = op.getTowardZero();
  if (elementBytes(from) <= elementBytes(to) || !(towardZero || isFloat8(to)))
    return l.refuse(op, "cannot round ", from, " to ", to, " in this way");
  lowerInPairs(l, op, [&](Registers pair) {
    for (Value &value : pair)
      value = from.isF64() ? truncateFloat(b, value, b.getF32Type(), /*toOdd=*/!towardZero)
                           : castFloat(b, value, b.getF32Type());
    Registers narrow = to.isF32() ? pair : l.emitter.narrowFromFloat(pair, to, towardZero);
    if (narrow.empty())
      for (Value value : pair)
        narrow.push_back(isFloat8(to) ? narrowToFloat8(b, value, to, towardZero)
                                      : truncateFloat(b, value, to));
    return narrow;
  });
}

} // namespace

bool lowerCast(Lowering &l, Operation *op) {
  if (isa<NarrowOp>(op) || (isa<arith::ExtFOp>(op) && isFloat8(op->getOperand(0).getType())))
    return l.dispatch(op, lowerNarrow, lowerWiden);
  return isa<arith::SIToFPOp, arith::UIToFPOp>(op) && l[op->getOperand(0)].size() > 1 &&
         isEnabled(op, Feature::PackedMath) &&
         (lowerFieldsToHalves(l, op) || lowerThroughSingle(l, op));
}

} // namespace heddle::thread
