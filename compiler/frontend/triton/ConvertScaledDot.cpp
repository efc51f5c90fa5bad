// A scaled dot. It keeps its scales if the chip has an instruction for it. Otherwise each
// operand is widened to 16 bits and scaled, and then they are multiplied.
#include "compiler/frontend/triton/Patterns.h"
#include "compiler/tile/analysis/DotSpace.h"

namespace heddle::tt {

using tile::reshape;

namespace {

struct Operand {
  Value data, scale;
  ScaledType format;
  /// The dimension that is summed over, and the one along which a byte holds two elements.
  unsigned depth, packed;

  RankedTensorType stored() const { return tile::tileOf(data); }
  SmallVector<int64_t> shape() const {
    SmallVector<int64_t> extents(stored().getShape());
    extents[packed] *= format == ScaledType::E2M1 ? 2 : 1;
    return extents;
  }
};

std::array<Operand, 2> operandsOf(DotScaledOp op) {
  unsigned columns = op.getType().getRank() - 1, rows = columns - 1;
  return {Operand{op.getA(), op.getAScale(), op.getAElemType(), columns,
                  op.getLhsKPack().value_or(true) ? columns : rows},
          Operand{op.getB(), op.getBScale(), op.getBElemType(), rows,
                  op.getRhsKPack().value_or(true) ? rows : columns}};
}

/// A scale is a float, or an exponent alone, whose largest value means NaN.
Value decodeScales(ImplicitLocOpBuilder &b, Value scales, FloatType type) {
  Type reals = withElement(scales.getType(), type);
  if (!getElementTypeOrSelf(scales).isInteger())
    return convertFloat(b, scales, reals);
  unsigned fraction = type.getFPMantissaWidth() - 1;
  Value codes =
      arith::ExtUIOp::create(b, withElement(reals, b.getIntegerType(type.getWidth())), scales);
  Value isNan =
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, codes, integersLike(b, codes, 255));
  Value bits = arith::ShLIOp::create(b, codes, integersLike(b, codes, fraction));
  // The least, 2^-127, is subnormal. Upstream's arith-expand reads it as zero.
  bits = arith::MaxUIOp::create(b, bits, integersLike(b, codes, 1 << (fraction - 1)));
  bits = arith::SelectOp::create(b, isNan, integersLike(b, codes, 0x1FF << (fraction - 1)), bits);
  return arith::BitcastOp::create(b, reals, bits);
}

/// A scale for each element. Both operands' scales come with a column for each group along K.
Value spreadScales(ImplicitLocOpBuilder &b, Value scales, const Operand &operand) {
  SmallVector<int64_t> shape = operand.shape(), given(tile::tileOf(scales).getShape());
  given.insert(given.begin(), shape.size() - given.size(), 1);
  scales = reshape(b, scales, given);
  if (operand.depth + 1 < shape.size())
    scales = swapWithNext(b, scales, operand.depth);

  SmallVector<int64_t> single(tile::tileOf(scales).getShape()), grouped = shape;
  grouped[operand.depth] = given.back();
  single.insert(single.begin() + operand.depth + 1, 1);
  grouped.insert(grouped.begin() + operand.depth + 1, shape[operand.depth] / given.back());
  scales = reshape(b, scales, single);
  return reshape(b, tile::BroadcastOp::create(b, tile::tileOf(scales).clone(grouped), scales),
                 shape);
}

bool isStoredAsItsFormatSays(const Operand &operand) {
  Type type = operand.stored().getElementType();
  switch (operand.format) {
  case ScaledType::E4M3:
    return isa<Float8E4M3FNType>(type);
  case ScaledType::E5M2:
    return isa<Float8E5M2Type>(type);
  case ScaledType::E2M1:
    return type.isInteger(8);
  case ScaledType::BF16:
    return type.isBF16();
  case ScaledType::FP16:
    return type.isF16();
  default:
    return false;
  }
}

/// Null unless the chip multiplies such operands and scales as they are.
Value keepScales(const Site &site, DotScaledOp op) {
  constexpr int exponentGroup = 32, floatGroup = 16, leastBytes = 32, exponentOfOne = 127;
  ImplicitLocOpBuilder &b = site.b;
  std::array operands = operandsOf(op);
  Value given = operands[0].scale ? operands[0].scale : operands[1].scale;
  if (!given || op.getType().getRank() != 2 || !op.getType().getElementType().isF32() ||
      !tile::isEnabled(op, tile::Feature::ScaledInstructions))
    return {};
  Type type = getElementTypeOrSelf(given);
  SmallVector<Value> scales;
  int64_t depth = operands[0].shape()[1];
  bool areBothPacked =
      op.getAElemType() == ScaledType::E2M1 && op.getBElemType() == ScaledType::E2M1;
  for (const Operand &operand : operands) {
    auto wanted = RankedTensorType::get({operand.shape()[1 - operand.depth],
                                         depth / (type.isInteger() ? exponentGroup : floatGroup)},
                                        type);
    if (tile::elementBytes(operand.data) > 1 || depth < leastBytes << areBothPacked ||
        (operand.format == ScaledType::E2M1 && operand.packed != operand.depth) ||
        !(type.isInteger() || (isa<Float8E4M3FNType>(type) && areBothPacked)) ||
        (operand.scale && tile::tileOf(operand.scale) != wanted))
      return {};
    scales.push_back(operand.scale ? site[operand.scale]
                                   : constantLike(b, wanted,
                                                  type.isInteger()
                                                      ? TypedAttr(b.getI8IntegerAttr(exponentOfOne))
                                                      : b.getFloatAttr(type, 1)));
  }
  auto dot = tile::DotOp::create(b, site.resultType(), site[op.getA()], site[op.getB()],
                                 site[op.getC()], scales, false, false, nullptr);
  if (tile::chooseInstruction(dot))
    return dot;
  site.rewriter.eraseOp(dot);
  return {};
}

} // namespace

// Upstream's arith-expand takes more than twice as many ops for f4E2M1FN.
Value unpackFloat4(ImplicitLocOpBuilder &b, Value bytes, unsigned dim) {
  RankedTensorType halves = tile::tileOf(bytes).clone(b.getF16Type());
  Value words = arith::ExtUIOp::create(b, halves.clone(b.getI16Type()), bytes);
  auto field = [&](int64_t mask, int64_t shift) {
    Value bits = arith::AndIOp::create(b, words, integersLike(b, words, mask));
    return arith::ShLIOp::create(b, bits, integersLike(b, words, shift));
  };
  // With the fields in place, one multiplication corrects the bias, of subnormals too.
  auto nibble = [&](int at) -> Value {
    Value sign = field(8 << at, 12 - at), rest = field(7 << at, 9 - at);
    Value small = arith::BitcastOp::create(b, halves, arith::OrIOp::create(b, sign, rest));
    return arith::MulFOp::create(b, small, constantLike(b, halves, b.getF16FloatAttr(1 << 14)));
  };
  SmallVector<int64_t> paired(halves.getShape());
  paired.push_back(2);
  Value low = nibble(0), both = tile::JoinOp::create(b, halves.clone(paired), low, nibble(4));
  if (dim + 1 < halves.getRank())
    both = swapWithNext(b, both, dim + 1);
  paired.pop_back();
  paired[dim] *= 2;
  return reshape(b, both, paired);
}

LogicalResult check(DotScaledOp op) {
  int64_t rank = op.getType().getRank();
  if (rank < 2 || op.getA().getType().getRank() != rank || op.getB().getType().getRank() != rank)
    return op.emitOpError("needs operands of one rank, which is two or more");
  for (const Operand &operand : operandsOf(op)) {
    if (!isStoredAsItsFormatSays(operand))
      return op.emitOpError("cannot take ")
             << stringifyScaledType(operand.format) << " from a tile of "
             << operand.stored().getElementType();
    if (!operand.scale)
      continue;
    RankedTensorType scales = tile::tileOf(operand.scale);
    Type type = scales.getElementType();
    if (scales.getRank() > rank || scales.getShape().back() > operand.shape()[operand.depth] ||
        !(type.isInteger(8) || isa<FloatType>(type)))
      return op.emitOpError("cannot scale ") << operand.stored() << " by " << scales;
  }
  return success();
}

Value convert(const Site &site, DotScaledOp op) {
  ImplicitLocOpBuilder &b = site.b;
  if (Value kept = keepScales(site, op))
    return kept;
  bool hasHalf = llvm::is_contained({op.getAElemType(), op.getBElemType()}, ScaledType::FP16);
  auto prepare = [&](const Operand &operand) {
    Value value = site[operand.data];
    if (operand.format == ScaledType::E2M1)
      value = unpackFloat4(b, value, operand.packed);
    if (operand.scale) {
      // bf16 has the range of f32, and holds every scale of 8 bits. So its product rounds alike.
      FloatType type = hasHalf || tile::elementBytes(operand.scale) > 1 ? FloatType(b.getF32Type())
                                                                        : b.getBF16Type();
      Value scales = spreadScales(b, decodeScales(b, site[operand.scale], type), operand);
      value = arith::MulFOp::create(b, convertFloat(b, value, scales.getType()), scales);
    }
    Type narrow = hasHalf ? Type(b.getF16Type()) : b.getBF16Type();
    return convertFloat(b, value, withElement(value.getType(), narrow));
  };
  std::array operands = operandsOf(op);
  Value lhs = prepare(operands[0]), rhs = prepare(operands[1]);
  return tile::DotOp::create(b, site.resultType(), lhs, rhs, site[op.getC()], false, false,
                             nullptr);
}

} // namespace heddle::tt
