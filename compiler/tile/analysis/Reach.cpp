#include "compiler/tile/analysis/Reach.h"

namespace heddle::tile {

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

bool requireNear(BlockOp block, const AlignmentAnalysis &alignment, Scalars &scalars) {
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

} // namespace heddle::tile
