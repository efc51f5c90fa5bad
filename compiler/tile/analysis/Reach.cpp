#include "compiler/tile/analysis/Reach.h"

namespace heddle::tile {

using enum arith::CmpIPredicate;

// With constant strides, a term is a uniform part plus a small one. If the first is aligned to more
// than the second can reach, they never carry.
bool neverWraps(const BlockDescription::Term &term, const Shape &shape,
                const AlignmentAnalysis &alignment) {
  if (term.start.getType().isInteger(64))
    return true;
  int64_t reach = 0, multiple = alignment.divisibilityOf(term.start);
  for (const auto &axis : term.axes) {
    int64_t stride = getConstantIntValue(axis.stride).value_or(-1);
    if (stride < 0 || axis.modulus)
      return false;
    reach += stride * (shape.extent(axis.dim) - 1);
    multiple = std::min(multiple, alignment.divisibilityOf(axis.offset) *
                                      alignment.divisibilityOf(axis.stride));
  }
  return reach < multiple;
}

bool requireBufferAccess(BlockOp block, const AlignmentAnalysis &alignment, Scalars &scalars) {
  Shape shape = shapeOf(block);
  auto isNatural = [&](const Polynomial &value) {
    return scalars.requireInt32(value, /*natural=*/true).has_value();
  };
  Polynomial total = 1;
  for (const auto &term : block.describe().terms) {
    Polynomial first = scalars.modular(term.start), reach;
    for (const auto &axis : term.axes) {
      Polynomial stride = scalars.modular(axis.stride), offset = scalars.modular(axis.offset);
      Polynomial last = shape.extent(axis.dim) - 1;
      if (axis.modulus) {
        if (!isNatural(offset) || !isNatural(offset + last))
          return false;
        last = scalars.modular(axis.modulus) - 1;
      } else {
        first += offset * stride;
      }
      if (!isNatural(stride) || !isNatural(last))
        return false;
      reach += last * stride;
    }
    if (!neverWraps(term, shape, alignment) &&
        !(scalars.requireInt32(first) && scalars.requireInt32(first + reach)))
      return false;
    total += reach;
  }
  return isNatural(total * elementBytes(block)) && !scalars.isImpossible();
}

// A guard that fails costs the whole launch its variant. So this takes only what is all but sure to
// pass: a vector, or the rows of a matrix whose columns are adjacent.
std::optional<unsigned> requireSizingBound(BlockOp op, const AlignmentAnalysis &alignment,
                                           Scalars &scalars) {
  BlockDescription block = op.describe();
  Shape shape = shapeOf(op);
  SmallVector<BlockDescription::Axis> axes;
  for (const auto &term : block.terms)
    llvm::copy_if(term.axes, std::back_inserter(axes),
                  [&](const auto &axis) { return shape.extent(axis.dim) > 1; });
  auto isAdjacent = [](const BlockDescription::Axis &axis) { return isOneInteger(axis.stride); };
  std::ranges::stable_partition(axes, isAdjacent);
  if (axes.empty() || axes.size() > 2 || !isAdjacent(axes[0]) ||
      !llvm::all_of(op.getModuli(), isAllZeroBits) ||
      (axes.size() == 2 && axes[0].dim == axes[1].dim))
    return std::nullopt;
  auto boundOf = [&](unsigned dim) {
    return llvm::find_if(block.bounds, [&](const auto &bound) {
      return bound.dim == dim && llvm::is_contained({slt, ult}, bound.predicate);
    });
  };
  auto *outer = boundOf(axes.back().dim), *inner = boundOf(axes[0].dim);
  if (outer == block.bounds.end())
    return std::nullopt;

  // The most elements of a dimension that a bound may let through.
  auto roomIn = [&](const BlockDescription::Bound &bound) -> std::optional<Scalars::Range> {
    Polynomial first = scalars.modular(bound.first), limit = scalars.modular(bound.limit);
    bool natural = bound.predicate == ult;
    if (!scalars.requireInt32(first, natural) ||
        !scalars.requireInt32(first + (shape.extent(bound.dim) - 1)) ||
        !scalars.requireInt32(limit, natural))
      return std::nullopt;
    return scalars.rangeOf(limit - first);
  };
  bool isPlain = outer->predicate == slt && elementBytes(outer->first) == 4 &&
                 alignment.neverWraps(outer->first, shape.extent(outer->dim));
  if (!isPlain && !roomIn(*outer))
    return std::nullopt;
  if (axes.size() == 2) {
    HostCode &host = scalars.host;
    auto isMasked = [](Operation *user) { return cast<AccessInterface>(user).getMask(); };
    std::optional<Scalars::Range> stride = scalars.rangeOf(scalars.modular(axes[1].stride)), room;
    if (!stride || (inner != block.bounds.end() ? !(room = roomIn(*inner))
                                                : llvm::any_of(op->getUsers(), isMasked)))
      return std::nullopt;
    Value width = host.constant(shape.extent(axes[0].dim));
    if (room)
      width = host.apply<arith::MinSIOp>(room->high, width);
    scalars.require(host.compare(sle, width, stride->low));
  }
  return scalars.isImpossible() ? std::nullopt
                                : std::optional<unsigned>(outer - block.bounds.begin());
}

} // namespace heddle::tile
