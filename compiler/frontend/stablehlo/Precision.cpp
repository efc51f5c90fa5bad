#include "compiler/frontend/stablehlo/Precision.h"

namespace heddle::frontend {

using array::Precision;

/// As in XLA, the higher of the two operands' precisions holds for both, and HIGH is tf32.
static Precision readPrecision(Op op) {
  Attribute given = op.find("precision") ? op.find("precision") : op.find("precision_config");
  if (!given)
    return Precision::Default;
  auto list = dyn_cast<ArrayAttr>(given);
  auto count = [&](StringRef name) { return size_t(llvm::count(list, op.b.getStringAttr(name))); };
  if (!list || count("DEFAULT") + count("HIGH") + count("HIGHEST") != list.size())
    return op.b.refuse("needs DEFAULT, HIGH or HIGHEST as each operand's precision, not {0}",
                       given);
  if (count("HIGHEST"))
    return Precision::Highest;
  return count("HIGH") ? Precision::Tf32 : Precision::Default;
}

static Type readType(Op op, StringRef field) {
  Builder &b = op.b;
  StringRef name = op.text(field);
  Type type = StringSwitch<Type>(name)
                  .Case("f8E4M3FN", b.getType<Float8E4M3FNType>())
                  .Case("f8E5M2", b.getType<Float8E5M2Type>())
                  .Case("f16", b.getF16Type())
                  .Case("bf16", b.getBF16Type())
                  .Case("tf32", b.getTF32Type())
                  .Case("f32", b.getF32Type())
                  .Case("f64", b.getF64Type())
                  .Default(nullptr);
  if (!type)
    op.b.refuse("has an algorithm on {0}; use f8E4M3FN, f8E5M2, f16, bf16, tf32, f32 or f64", name);
  return type ? type : b.getF32Type();
}

DotAlgorithm::DotAlgorithm(Op op)
    : b(op.b), precision(readPrecision(op)), resultType(op.resultElement()) {
  sumType = isNarrowFloat(resultType) ? op.b.getF32Type() : resultType;
  if (op[0].element().isF64() && isa<FloatType>(resultType))
    sumType = op[0].element();
  if (op.find("algorithm"))
    readAlgorithm(op);
  if (splits() && isa<ComplexType>(resultType))
    b.refuse("has an algorithm of several dots, which needs real numbers; use F32_F32_F32");
  if (isa<ComplexType>(resultType))
    sumType = ComplexType::get(realType(sumType));
}

void DotAlgorithm::readAlgorithm(Op op) {
  operandTypes = {readType(op, "lhs_precision_type"), readType(op, "rhs_precision_type")};
  accumulationType = readType(op, "accumulation_type");
  if (accumulationType.isTF32())
    b.refuse("has an algorithm that accumulates in tf32; use f32");
  auto any = [&](auto isKind) { return llvm::any_of(operandTypes, isKind); };
  sumType = accumulationType.isF64() || any(llvm::IsaPred<Float64Type>) ? op.b.getF64Type()
                                                                        : op.b.getF32Type();
  if (any(llvm::IsaPred<Float32Type>))
    precision = Precision::Highest;
  else if (any(llvm::IsaPred<FloatTF32Type>))
    precision = Precision::Tf32;
  else if (op.integer("allow_imprecise_accumulation", 0))
    precision = Precision::ShortSums;

  int64_t count = op.integer("num_primitive_operations", 1);
  if (count == 1)
    return;
  if (!llvm::is_contained({3, 4, 6, 9}, count) || operandTypes[0] != operandTypes[1] ||
      !isa<BFloat16Type, FloatTF32Type>(operandTypes[0]))
    b.refuse("has an algorithm of {0} dots; use 1, or 3, 4, 6 or 9 of bf16 or tf32", count);
  // The smallest come first. Three and six leave out those below the last part's own error.
  int last = count <= 4 ? 1 : 2;
  for (int order = count == 3 || count == 6 ? last : 2 * last; order >= 0; --order)
    for (int part = std::max(order - last, 0); part <= std::min(order, last); ++part)
      terms.push_back({part, order - part});
}

/// A tf32 number is held as an f32, whose low bits the matrix instruction drops.
static Type storageOf(Type type) {
  return type.isTF32() ? Float32Type::get(type.getContext()) : type;
}

Scalar DotAlgorithm::multiply(Scalar x, Scalar y) const {
  if (operandTypes[0]) {
    x = x.to(storageOf(operandTypes[0]));
    y = y.to(storageOf(operandTypes[1]));
  }
  bool areNarrow = isNarrowFloat(x.type()) && isNarrowFloat(y.type());
  x = x.to(realType(sumType));
  y = y.to(realType(sumType));
  if (!x.type().isF32() || areNarrow != (precision == Precision::ShortSums))
    return x * y;
  auto product = arith::MulFOp::create(b, x.value, y.value);
  array::setPrecision(product, precision);
  return {&b, b.simplify(product)};
}

Array DotAlgorithm::sum(Index shape, Index extents, Operands operands) const {
  return finish(sumOfProducts(b, sumType, shape, extents, operands,
                              {.multiply = [&](Scalar x, Scalar y) { return multiply(x, y); }}));
}

Array DotAlgorithm::finish(Array accumulator) const {
  if (accumulationType && !accumulator.isComplex())
    accumulator = convert(accumulator, accumulationType);
  return convert(accumulator, resultType);
}

/// The nearest finite number whose `dropped` low bits are zero.
static Scalar leadingPart(Scalar x, int dropped) {
  Scalar bits = x.bitsAs(x.builder->getI32Type());
  auto cut = [&](Scalar from) { return (from & -(1L << dropped)).bitsAs(x.type()); };
  Scalar nearest = cut(bits + (1L << (dropped - 1)));
  return (nearest.abs() < HUGE_VAL).select(nearest, cut(bits));
}

Array DotAlgorithm::partsOf(Array operand, int side) const {
  return b.map(joined(b.index(std::ssize(terms)), operand.shape()), [&](Index i) {
    // An infinity stays out of all but the main dot, since it would make a NaN of each zero.
    Scalar x = operand(i.drop_front()).to(b.getF32Type());
    Scalar isFinite = x.abs() < HUGE_VAL, rest = isFinite.select(x, 0);
    Scalars parts;
    while (parts.size() < 3) {
      parts.push_back(leadingPart(rest, operandTypes[side].isTF32() ? 13 : 16));
      rest = rest - parts.back();
    }
    Scalar chosen = isFinite.select(parts[0], x);
    for (auto [place, term] : llvm::enumerate(ArrayRef(terms).drop_back()))
      chosen = i[0].eq(int64_t(place)).select(parts[term[side]], chosen);
    return chosen.to(storageOf(operandTypes[side]));
  });
}

} // namespace heddle::frontend
