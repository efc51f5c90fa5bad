#include "compiler/frontend/arrays/Scalar.h"

namespace heddle::frontend {

Type signless(Type type) {
  auto integer = dyn_cast<IntegerType>(type);
  return integer ? IntegerType::get(type.getContext(), integer.getWidth()) : type;
}

bool isNarrowFloat(Type type) { return isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 32; }

Type realType(Type type) {
  auto pair = dyn_cast<ComplexType>(type);
  return pair ? pair.getElementType() : type;
}

SmallVector<Type> partTypes(TypeRange types) {
  SmallVector<Type> parts;
  for (Type type : types)
    parts.append(isa<ComplexType>(type) ? 2 : 1, realType(type));
  return parts;
}

Scalar complex(Scalar real, Scalar imag) {
  if (!real.type().isF32() && !real.type().isF64())
    return real.builder
        ->refuse("needs f32 or f64 for the parts of a complex number, not {0}", real.type())
        .giving(real);
  real.imaginary = real.like(imag).value;
  return real;
}

SmallVector<Value> valuesOf(ArrayRef<Scalar> scalars) {
  SmallVector<Value> values;
  for (const Scalar &x : scalars) {
    values.push_back(x.value);
    if (x.isComplex())
      values.push_back(x.imaginary);
  }
  return values;
}

SmallVector<Type> typesOf(ArrayRef<Scalar> scalars) {
  return llvm::map_to_vector(scalars, [](const Scalar &x) { return x.type(); });
}

Scalars joined(Index first, Index second, Index third) {
  return llvm::to_vector<4>(llvm::concat<const Scalar>(first, second, third));
}

Combiner pairwise(Operator op) {
  return [op](Index totals, Index elements) { return zipWith(std::mem_fn(op), totals, elements); };
}

Type Scalar::type() const {
  if (isComplex())
    return ComplexType::get(value.getType());
  return isUnsigned ? builder->getIntegerType(width(), /*isSigned=*/false) : value.getType();
}

unsigned Scalar::width() const {
  return value.getType().isIndex() ? 64 : value.getType().getIntOrFloatBitWidth() << isComplex();
}

std::optional<int64_t> Scalar::constant() const {
  APInt bits;
  if (!matchPattern(value, m_ConstantInt(&bits)))
    return std::nullopt;
  return isUnsigned || isBool() ? int64_t(bits.getZExtValue()) : bits.getSExtValue();
}

Scalar Scalar::like(const Operand &operand) const {
  if (const auto *whole = std::get_if<int64_t>(&operand))
    return builder->constant(type(), *whole);
  if (const auto *real = std::get_if<double>(&operand))
    return builder->constant(builder->getFloatAttr(value.getType(), *real)).to(type());
  Scalar other = std::get<Scalar>(operand);
  if (other.type() != type())
    return builder->refuse("mixes elements of {0} and {1}", type(), other.type()).giving(*this);
  return other;
}

/// The hardware saturates an 8-bit float, where every other float overflows.
static Scalar narrowToFloat8(Scalar x, FloatType type) {
  ScalarBuilder &b = *x.builder;
  const llvm::fltSemantics &format = type.getFloatSemantics();
  x = x.to(b.getF32Type());
  double largest = APFloat::getLargest(format).convertToDouble();
  double half = std::ldexp(1, std::ilogb(largest) - int(APFloat::semanticsPrecision(format)));
  auto rounded = [&](double number) { return b.constant(b.getFloatAttr(type, number)); };
  Scalar size = x.apply("math.absf");
  Scalar overflows =
      APFloat::semanticsHasInf(format) ? size >= largest + half : size > largest + half;
  return overflows.select((x < 0).select(rounded(-2 * largest), rounded(2 * largest)),
                          b.make<arith::TruncFOp>(type, x.value));
}

static Scalar floatToFloat(Scalar x, FloatType type) {
  ScalarBuilder &b = *x.builder;
  if (type.getWidth() == 8)
    return narrowToFloat8(x, type);
  if (x.width() == type.getWidth())
    x = x.widened();
  return x.width() < type.getWidth() ? b.make<arith::ExtFOp>(type, x.value)
                                     : b.make<arith::TruncFOp>(type, x.value);
}

static Scalar floatToInteger(Scalar x, Type type) {
  ScalarBuilder &b = *x.builder;
  x = x.widened();
  bool isUnsigned = type.isUnsignedInteger();
  int bits = int(type.getIntOrFloatBitWidth()) - !isUnsigned;
  auto largest = int64_t(llvm::maxUIntN(bits));
  Scalar result = isUnsigned ? b.make<arith::FPToUIOp>(signless(type), x.value)
                             : b.make<arith::FPToSIOp>(signless(type), x.value);
  result.isUnsigned = isUnsigned;
  result = (x >= std::ldexp(1, bits)).select(largest, result);
  result = (x <= (isUnsigned ? 0 : -std::ldexp(1, bits))).select(~largest, result);
  return x.isNan().select(0, result);
}

Scalar Scalar::to(Type target) const {
  ScalarBuilder &b = *builder;
  if (target == type())
    return *this;
  if (isa<ComplexType>(target)) {
    Scalar part = real().to(realType(target));
    return complex(part, isComplex() ? imag().to(part.type()) : part.like(0));
  }
  if (isComplex())
    return real().to(target);
  if (!target.isIntOrIndexOrFloat())
    return b.refuse("is not supported on {0}", target).giving(*this);
  if (target.isInteger(1))
    return ne(0);
  Type from = value.getType(), plain = signless(target);
  bool zeroExtends = isUnsigned || isBool();
  if (isFloat() ? target.isIndex() : from.isIndex() && isa<FloatType>(target))
    return to(b.getI64Type()).to(target);
  if (auto real = dyn_cast<FloatType>(target)) {
    if (isFloat())
      return floatToFloat(*this, real);
    if (isNarrowFloat(real))
      return to(width() > 16 && real.isBF16() ? b.getF64Type() : b.getF32Type()).to(real);
    return zeroExtends ? b.make<arith::UIToFPOp>(real, value)
                       : b.make<arith::SIToFPOp>(real, value);
  }
  if (isFloat())
    return floatToInteger(*this, target);

  Scalar result = *this;
  auto cast = value.getDefiningOp<arith::IndexCastOp>();
  if (cast && width() == 64 && cast.getIn().getType() == plain)
    result.value = cast.getIn();
  else if (plain.isIndex() && zeroExtends && width() < 64)
    result = to(b.getI64Type()).to(plain);
  else if (plain.isIndex() || from.isIndex())
    result = b.make<arith::IndexCastOp>(plain, value);
  else if (plain.getIntOrFloatBitWidth() < width())
    result = b.make<arith::TruncIOp>(plain, value);
  else if (plain != from)
    result =
        zeroExtends ? b.make<arith::ExtUIOp>(plain, value) : b.make<arith::ExtSIOp>(plain, value);
  result.isUnsigned = target.isUnsignedInteger();
  return result;
}

Scalar Scalar::bitsAs(Type target) const {
  if (target == type())
    return *this;
  if (isComplex() || isa<ComplexType>(target))
    return builder->refuse("cannot take the bits of {0} as {1}", type(), target).giving(*this);
  return {builder, builder->make<arith::BitcastOp>(signless(target), value).value,
          target.isUnsignedInteger()};
}

Scalar Scalar::widened() const { return isNarrowFloat(type()) ? to(builder->getF32Type()) : *this; }

Scalar Scalar::conj() const { return isComplex() ? complex(real(), -imag()) : *this; }

Scalar Scalar::abs() const {
  if (!isComplex())
    return apply("math.absf");
  Scalar x = real().abs(), y = imag().abs(), large = x.max(y), ratio = x.min(y) / large;
  Scalar size = large * ratio.apply("math.fma", {ratio, ratio.like(1)}).apply("math.sqrt");
  return (x.eq(HUGE_VAL) | y.eq(HUGE_VAL)).select(HUGE_VAL, large.eq(0).select(0, size));
}

Scalar Scalar::apply(StringRef op, ArrayRef<Scalar> others) const {
  if (isComplex()) {
    if (op != "arith.addf" && op != "arith.subf")
      return builder->refuse("is not defined on {0}", type()).giving(*this);
    return complex(real().apply(op, like(others[0]).real()), imag().apply(op, others[0].imag()));
  }
  if (value.getType().isFloat(8))
    return applyWide(op, others);
  OperationState state(builder->getLoc(), op, value, value.getType());
  for (const Scalar &other : others)
    state.addOperands(like(other).value);
  return {builder, builder->simplify(builder->OpBuilder::create(state)), isUnsigned};
}

Scalar Scalar::applyWide(StringRef op, ArrayRef<Scalar> others) const {
  auto wide = llvm::map_to_vector(others, [&](const Scalar &x) { return like(x).widened(); });
  return widened().apply(op, wide).to(type());
}

Scalar Scalar::binary(const Operand &other, StringRef onFloats, StringRef onIntegers,
                      StringRef onUnsigned) const {
  StringRef op = isFloat() || isComplex() ? onFloats : onIntegers;
  if ((isUnsigned || isBool()) && !onUnsigned.empty())
    op = onUnsigned;
  if (op.empty())
    return builder->refuse("is not defined on {0}", type()).giving(*this);
  return apply(op, like(other));
}

Scalar Scalar::operator+(const Operand &other) const {
  return isBool() ? *this | other : binary(other, "arith.addf", "arith.addi");
}

/// The second operand of a complex product or quotient, which stays real if it is.
static Scalar secondOperand(Scalar x, const Scalar::Operand &other) {
  const auto *y = std::get_if<Scalar>(&other);
  return (y && y->isComplex() ? x : x.real()).like(other);
}

/// Smith's method, which squares nothing.
static Scalar divideComplex(Scalar x, Scalar y) {
  if (!y.isComplex())
    return complex(x.real() / y, x.imag() / y);
  Scalar turns = y.real().abs() < y.imag().abs();
  x = turns.select(complex(x.imag(), -x.real()), x);
  y = turns.select(complex(y.imag(), -y.real()), y);
  Scalar ratio = y.imag() / y.real();
  return complex(x.real() + x.imag() * ratio, x.imag() - x.real() * ratio) /
         (y.real() + y.imag() * ratio);
}

Scalar Scalar::operator*(const Operand &other) const {
  if (isComplex()) {
    Scalar y = secondOperand(*this, other);
    return y.isComplex() ? complex(real() * y.real() - imag() * y.imag(),
                                   real() * y.imag() + imag() * y.real())
                         : complex(real() * y, imag() * y);
  }
  return isBool() ? *this & other : binary(other, "arith.mulf", "arith.muli");
}
Scalar Scalar::operator/(const Operand &other) const {
  if (isComplex())
    return divideComplex(*this, secondOperand(*this, other));
  return binary(other, "arith.divf", "arith.divsi", "arith.divui");
}
Scalar Scalar::operator%(const Operand &other) const {
  return isFloat() ? applyWide("arith.remf", like(other))
                   : binary(other, "", "arith.remsi", "arith.remui");
}
Scalar Scalar::operator-() const {
  if (isComplex())
    return complex(-real(), -imag());
  return isFloat() ? apply("arith.negf") : like(0) - *this;
}
Scalar Scalar::ceilDiv(const Operand &other) const {
  return binary(other, "", "arith.ceildivsi", "arith.ceildivui");
}
Scalar Scalar::max(const Operand &other) const {
  if (isComplex())
    return (*this > other).select(*this, other);
  return isBool() ? *this | other : binary(other, "arith.maximumf", "arith.maxsi", "arith.maxui");
}
Scalar Scalar::min(const Operand &other) const {
  if (isComplex())
    return (*this < other).select(*this, other);
  return isBool() ? *this & other : binary(other, "arith.minimumf", "arith.minsi", "arith.minui");
}

Scalar Scalar::compare(Relation relation, const Operand &other) const {
  Scalar x = *this, y = like(other);
  if (isComplex()) {
    Scalar isTie = x.real().eq(y.real());
    return isTie.select(x.imag(), x.real()).compare(relation, isTie.select(y.imag(), y.real()));
  }
  using enum arith::CmpFPredicate;
  using enum arith::CmpIPredicate;
  constexpr std::array onFloats{OEQ, UNE, OLT, OLE, OGT, OGE};
  constexpr std::array onSigned{eq, ne, slt, sle, sgt, sge}, onUnsigned{eq, ne, ult, ule, ugt, uge};
  if (!isFloat())
    return builder->make<arith::CmpIOp>((isUnsigned || isBool() ? onUnsigned : onSigned)[relation],
                                        x.value, y.value);
  if (width() == 8)
    x = x.widened(), y = y.widened();
  return builder->make<arith::CmpFOp>(onFloats[relation], x.value, y.value);
}

Scalar Scalar::select(const Operand &yes, const Operand &no) const {
  Scalar model = std::get<Scalar>(std::holds_alternative<Scalar>(yes) ? yes : no);
  if (!isBool())
    return builder->refuse("needs a boolean condition, not {0}", type()).giving(model);
  Scalar ifTrue = model.like(yes), ifFalse = model.like(no);
  if (model.isComplex())
    return complex(select(ifTrue.real(), ifFalse.real()), select(ifTrue.imag(), ifFalse.imag()));
  model.value = builder->make<arith::SelectOp>(value, ifTrue.value, ifFalse.value).value;
  return model;
}

Scalars Scalar::selectEach(ArrayRef<Scalar> yes, ArrayRef<Scalar> no) const {
  return zipWith([&](Scalar ifTrue, Scalar ifFalse) { return select(ifTrue, ifFalse); }, yes, no);
}

} // namespace heddle::frontend
