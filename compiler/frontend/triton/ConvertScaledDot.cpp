// A scaled product. It keeps its scales if the chip has an instruction for it. Otherwise each
// operand is widened to 16 bits and scaled, and then they are multiplied.
#include "compiler/frontend/triton/Patterns.h"
#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/ir/Kernel.h"
#include "compiler/tile/transforms/Rearrange.h"

namespace heddle::tt {

using tile::reshape;

namespace {

struct Factor {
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

std::array<Factor, 2> factorsOf(DotScaledOp op) {
  unsigned columns = op.getType().getRank() - 1, rows = columns - 1;
  return {Factor{op.getA(), op.getAScale(), op.getAElemType(), columns,
                 op.getLhsKPack().value_or(true) ? columns : rows},
          Factor{op.getB(), op.getBScale(), op.getBElemType(), rows,
                 op.getRhsKPack().value_or(true) ? rows : columns}};
}

Value swapWithNext(ImplicitLocOpBuilder &b, Value value, unsigned dim) {
  auto order = llvm::to_vector(llvm::seq<int32_t>(int32_t(tile::tileOf(value).getRank())));
  std::swap(order[dim], order[dim + 1]);
  return tile::TransposeOp::create(b, value, order);
}

Value integersLike(ImplicitLocOpBuilder &b, Value like, int64_t value) {
  return constantLike(b, like.getType(), b.getIntegerAttr(getElementTypeOrSelf(like), value));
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
  // The least, 2^-127, is subnormal.
  bits = arith::MaxUIOp::create(b, bits, integersLike(b, codes, 1 << (fraction - 1)));
  bits = arith::SelectOp::create(b, isNan, integersLike(b, codes, 0x1FF << (fraction - 1)), bits);
  return arith::BitcastOp::create(b, reals, bits);
}

/// A scale for each element. Both operands' scales come with a column for each group along K.
Value spreadScales(ImplicitLocOpBuilder &b, Value scales, const Factor &factor) {
  SmallVector<int64_t> shape = factor.shape(), given(tile::tileOf(scales).getShape());
  given.insert(given.begin(), shape.size() - given.size(), 1);
  scales = reshape(b, scales, given);
  if (factor.depth + 1 < shape.size())
    scales = swapWithNext(b, scales, factor.depth);

  SmallVector<int64_t> single(tile::tileOf(scales).getShape()), grouped = shape;
  grouped[factor.depth] = given.back();
  single.insert(single.begin() + factor.depth + 1, 1);
  grouped.insert(grouped.begin() + factor.depth + 1, shape[factor.depth] / given.back());
  scales = reshape(b, scales, single);
  return reshape(b, tile::BroadcastOp::create(b, tile::tileOf(scales).clone(grouped), scales),
                 shape);
}

bool isStoredAsItsFormatSays(const Factor &factor) {
  Type type = factor.stored().getElementType();
  switch (factor.format) {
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
  std::array factors = factorsOf(op);
  Value given = factors[0].scale ? factors[0].scale : factors[1].scale;
  if (!given || op.getType().getRank() != 2 || !op.getType().getElementType().isF32() ||
      !tile::isEnabled(op, tile::Feature::ScaledInstructions))
    return {};
  Type type = getElementTypeOrSelf(given);
  SmallVector<Value> scales;
  int64_t depth = factors[0].shape()[1];
  bool areBothPacked =
      op.getAElemType() == ScaledType::E2M1 && op.getBElemType() == ScaledType::E2M1;
  for (const Factor &factor : factors) {
    auto wanted = RankedTensorType::get(
        {factor.shape()[1 - factor.depth], depth / (type.isInteger() ? exponentGroup : floatGroup)},
        type);
    if (tile::elementBytes(factor.data) > 1 || depth < leastBytes << areBothPacked ||
        (factor.format == ScaledType::E2M1 && factor.packed != factor.depth) ||
        !(type.isInteger() || (isa<Float8E4M3FNType>(type) && areBothPacked)) ||
        (factor.scale && tile::tileOf(factor.scale) != wanted))
      return {};
    scales.push_back(factor.scale ? site[factor.scale]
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
  for (const Factor &factor : factorsOf(op)) {
    if (!isStoredAsItsFormatSays(factor))
      return op.emitOpError("cannot take ")
             << stringifyScaledType(factor.format) << " from a tile of "
             << factor.stored().getElementType();
    if (!factor.scale)
      continue;
    RankedTensorType scales = tile::tileOf(factor.scale);
    Type type = scales.getElementType();
    if (scales.getRank() > rank || scales.getShape().back() > factor.shape()[factor.depth] ||
        !(type.isInteger(8) || isa<FloatType>(type)))
      return op.emitOpError("cannot scale ") << factor.stored() << " by " << scales;
  }
  return success();
}

Value convert(const Site &site, DotScaledOp op) {
  ImplicitLocOpBuilder &b = site.b;
  if (Value kept = keepScales(site, op))
    return kept;
  bool hasHalf = llvm::is_contained({op.getAElemType(), op.getBElemType()}, ScaledType::FP16);
  auto prepare = [&](const Factor &factor) {
    Value value = site[factor.data];
    if (factor.format == ScaledType::E2M1)
      value = unpackFloat4(b, value, factor.packed);
    if (factor.scale) {
      // bf16 has the range of f32, and holds every scale of 8 bits. So its product rounds alike.
      FloatType type = hasHalf || tile::elementBytes(factor.scale) > 1 ? FloatType(b.getF32Type())
                                                                       : b.getBF16Type();
      Value scales = spreadScales(b, decodeScales(b, site[factor.scale], type), factor);
      value = arith::MulFOp::create(b, convertFloat(b, value, scales.getType()), scales);
    }
    Type narrow = hasHalf ? Type(b.getF16Type()) : b.getBF16Type();
    return convertFloat(b, value, withElement(value.getType(), narrow));
  };
  std::array factors = factorsOf(op);
  Value lhs = prepare(factors[0]), rhs = prepare(factors[1]);
  return tile::DotOp::create(b, site.resultType(), lhs, rhs, site[op.getC()], false, false,
                             nullptr);
}

} // namespace heddle::tt
