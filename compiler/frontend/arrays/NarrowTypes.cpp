#include "compiler/frontend/arrays/Storage.h"

namespace heddle::frontend {

static bool isRareFloat8(Type element) {
  return isa<Float8E3M4Type, Float8E4M3Type, Float8E4M3FNUZType, Float8E4M3B11FNUZType,
             Float8E5M2FNUZType>(element);
}

bool isNarrow(Type element) {
  return ((element.isInteger(2) || element.isInteger(4)) && !element.isSignedInteger()) ||
         isa<Float4E2M1FNType, Float8E8M0FNUType>(element) || isRareFloat8(element);
}

Type carrierOf(Type element) {
  if (!isNarrow(element))
    return element;
  if (auto integer = dyn_cast<IntegerType>(element))
    return IntegerType::get(element.getContext(), 8, integer.getSignedness());
  if (isRareFloat8(element))
    return Float16Type::get(element.getContext());
  return BFloat16Type::get(element.getContext());
}

static Type byteType(Builder &b) { return b.getIntegerType(8, /*isSigned=*/false); }

namespace {

/// Either it is like IEEE's, or it has no infinity and its only NaN stands for minus zero.
struct Float8 {
  explicit Float8(Type type) {
    const llvm::fltSemantics &format = cast<FloatType>(type).getFloatSemantics();
    fraction = int(APFloat::semanticsPrecision(format)) - 1;
    leastExponent = APFloat::semanticsMinExponent(format);
    isIeee = APFloat::semanticsHasInf(format);
    beyond = int64_t(APFloat::getLargest(format).bitcastToAPInt().getZExtValue()) + 1;
  }

  Scalar encode(Scalar x) const {
    Type word = x.builder->getI32Type();
    Scalar size = x.abs(), bits = size.bitsAs(word);
    int64_t dropped = 23 - fraction;
    Scalar normal =
        (bits + (bits >> dropped & 1) + ((1L << (dropped - 1)) - 1) - offset()) >> dropped;
    Scalar small =
        (size * std::ldexp(1, fraction - leastExponent)).apply("math.roundeven").to(word);
    Scalar code = (size < std::ldexp(1, leastExponent)).select(small, normal.min(beyond));
    Scalar isNegative = (x.bitsAs(word) < 0) & (code.ne(0) | x.builder->boolean(isIeee));
    return x.isNan().select(isIeee ? 0x7f : 0x80, isNegative.select(code | 0x80, code));
  }

  Scalar decode(Scalar bits) const {
    Type real = bits.builder->getF32Type();
    Scalar code = bits.to(bits.builder->getI32Type()) & 0x7f;
    Scalar size = (code < 1L << fraction)
                      .select(code.to(real) * std::ldexp(1, leastExponent - fraction),
                              ((code << (23 - fraction)) + offset()).bitsAs(real));
    size = code.eq(beyond).select(HUGE_VAL, size);
    return (isIeee ? code > beyond : bits.eq(0x80))
        .select(double(NAN), (bits >= 0x80).select(-size, size));
  }

  /// The difference between the exponents' biases, in the bits of an f32.
  int64_t offset() const { return int64_t(126 + leastExponent) << 23; }

  int fraction, leastExponent;
  bool isIeee;
  /// The code after that of the largest number.
  int64_t beyond;
};

} // namespace

Scalar encode(Scalar number, Type narrow) {
  ScalarBuilder &b = *number.builder;
  if (narrow.isInteger()) {
    int64_t ones = (1L << narrow.getIntOrFloatBitWidth()) - 1;
    int64_t least = narrow.isUnsignedInteger() ? 0 : ~(ones / 2);
    if (number.isFloat())
      number = number.to(b.getI8Type()).clamp(least, least + ones);
    return number.to(byteType(b)) & ones;
  }
  if (isRareFloat8(narrow))
    return Float8(narrow).encode(number.to(b.getF32Type())).to(byteType(b));
  Scalar x =
      number.type().isF64() && isa<Float4E2M1FNType>(narrow) ? number : number.to(b.getF32Type());
  Scalar bits = x.bitsAs(b.getIntegerType(x.width()));
  // Upstream's arith-expand truncates to f8E8M0FNU, and loses the sign and the ties of f4E2M1FN.
  if (isa<Float8E8M0FNUType>(narrow)) {
    Scalar power =
        (bits < 0x800000).select((bits > 0x400000).to(bits.type()), (bits + 0x400000) >> 23);
    return ((bits <= 0) | (bits >= 0x7f400000)).select(255, power).to(byteType(b));
  }
  // Halfway between two neighbours, the one with the even code wins.
  Scalar size = x.apply("math.absf"), code = (bits < 0).to(byteType(b)) << 3;
  for (auto [below, halfway] : llvm::enumerate(std::array{0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0}))
    code = code + (below % 2 ? size >= halfway : size > halfway).to(byteType(b));
  return code;
}

Scalar decode(Scalar bits, Type narrow) {
  ScalarBuilder &b = *bits.builder;
  int64_t top = 1L << (narrow.getIntOrFloatBitWidth() - 1);
  if (narrow.isUnsignedInteger())
    return bits & (2 * top - 1);
  if (narrow.isInteger())
    return ((bits & (2 * top - 1)) ^ top).to(b.getI8Type()) - top;
  if (isRareFloat8(narrow))
    return Float8(narrow).decode(bits).to(carrierOf(narrow));
  Scalar code = bits.to(b.getIntegerType(16, /*isSigned=*/false));
  // Upstream's arith-expand reads 2^-127 as zero, and takes twice the instructions for f4E2M1FN.
  if (isa<Float8E8M0FNUType>(narrow))
    return (code << 7 | (code.eq(0) | code.eq(255)).select(0x40, code.like(0)))
        .bitsAs(b.getBF16Type());
  Scalar size = code & 7;
  return ((size < 2).select(size * 0x3f00, (size << 6) + 0x3f00) | (code & 8) << 12)
      .bitsAs(b.getBF16Type());
}

Attribute widenConstant(Attribute value) {
  auto typed = dyn_cast_or_null<TypedAttr>(value);
  Type narrow = typed ? getElementTypeOrSelf(typed.getType()) : Type();
  if (!narrow || !isNarrow(narrow))
    return value;
  Type wide = carrierOf(narrow);
  if (auto elements = dyn_cast<DenseElementsAttr>(value))
    return DenseElementsAttr::get(
        elements.getType().clone(wide),
        llvm::map_to_vector(elements.getValues<Attribute>(), widenConstant));
  if (auto real = dyn_cast<FloatAttr>(value))
    return FloatAttr::get(wide, real.getValueAsDouble());
  if (!isa<IntegerAttr>(value))
    return value;
  APInt bits = cast<IntegerAttr>(value).getValue();
  return IntegerAttr::get(wide, narrow.isUnsignedInteger() ? bits.zext(8) : bits.sext(8));
}

} // namespace heddle::frontend
