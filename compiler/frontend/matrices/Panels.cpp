#include "compiler/frontend/matrices/Panels.h"

namespace heddle::frontend {

Scalars shapeLike(Array a, Index sizes) { return joined(Index(a.shape()).drop_back(2), sizes); }

Array matrixLike(Array a, Scalar height, Scalar width, Entry entry) {
  return a.builder->map(shapeLike(a, {height, width}),
                        [&](Index i) { return entry(i.drop_back(2), i.end()[-2], i.back()); });
}

Array identityLike(Array a, Scalar height, Scalar width) {
  return matrixLike(a, height, width,
                    [&](Index, Scalar i, Scalar j) { return i.eq(j).to(a.element()); });
}

Scalar entryOf(Array a, Index batch, Scalar i, Scalar j) { return a.readOr(joined(batch, {i, j})); }

Array matmulLike(Array a, Scalar height, Scalar width, Scalar depth, Entry left, Entry right) {
  return sumOfProducts(*a.builder, a.element(), shapeLike(a, {height, width}), depth, [&](Index i) {
    Index batch = i.drop_back(3), at = i.take_back(3);
    return std::pair{left(batch, at[0], at[2]), right(batch, at[2], at[1])};
  });
}

Scalar roughSize(Scalar x) { return x.isComplex() ? x.real().abs().max(x.imag().abs()) : x.abs(); }

Scalar squaredSize(Scalar x) {
  return x.isComplex() ? x.real() * x.real() + x.imag() * x.imag() : x * x;
}

Scalar powerOfTwoBelow(Scalar x) {
  Scalar bits = x.bitsAs(x.builder->getIntegerType(x.width()));
  int64_t least = int64_t(1) << (cast<FloatType>(x.type()).getFPMantissaWidth() - 1);
  return (bits & (llvm::maxIntN(x.width()) - least + 1)).max(least).bitsAs(x.type());
}

Reflector::Reflector(Scalar head, Scalar squaresOfRest)
    : length(-(squaresOfRest + squaredSize(head))
                  .apply("math.sqrt")
                  .apply("math.copysign", head.real())),
      gap(head - length.to(head.type())), scale(-gap / length) {}

Array largestOf(Array a, bool isOffDiagonal) {
  ProgramBuilder &b = *a.builder;
  Array none = b.zeros(realType(a.element()), shapeLike(a, {}));
  return b.reduce(none, {heightOf(a), widthOf(a)}, &Scalar::max, [&](Index i) {
    return (b.boolean(isOffDiagonal) & i.back().eq(i.end()[-2])).select(0, roughSize(a(i)));
  });
}

Array unitOf(Array a) {
  Array largest = largestOf(a);
  return a.builder->map(largest.shape(), [&](Index i) { return powerOfTwoBelow(largest(i)); });
}

Arrays byPanels(Scalar count, bool isSmall, int64_t width, ArrayRef<Array> first,
                function_ref<Arrays(Span panel, ArrayRef<Array>)> body) {
  ProgramBuilder &b = *first[0].builder;
  if (first[0].isEmpty())
    return Arrays(first);
  if (isSmall)
    return body({b.index(0), count, mostOf(count)}, first);
  auto step = [&](Scalar number, const State &state) {
    Scalar start = number * width;
    return State{body({start, (start + width).min(count), width}, state.arrays)};
  };
  return b.forLoop(b.index(0), count.ceilDiv(width), b.index(1), {Arrays(first)}, step).arrays;
}

Array adjoint(Array a, bool conjugates) {
  return matrixLike(a, widthOf(a), heightOf(a), [&](Index batch, Scalar i, Scalar j) {
    Scalar x = a(joined(batch, {j, i}));
    return conjugates ? x.conj() : x;
  });
}

Array fromTriangle(Array a, bool isLower) {
  return matrixLike(a, heightOf(a), widthOf(a), [&](Index batch, Scalar i, Scalar j) {
    Scalar own = a(joined(batch, {i, j})), mirrored = a(joined(batch, {j, i})).conj();
    return i.eq(j).select(own.real().to(a.element()),
                          (isLower ? i > j : i < j).select(own, mirrored));
  });
}

Array findOnDiagonal(Array a, function_ref<Scalar(Scalar)> fails) {
  ProgramBuilder &b = *a.builder;
  Scalar none = b.constant(b.getI32Type(), INT32_MAX);
  Scalar count = heightOf(a).min(widthOf(a));
  Array first = b.reduce(b.splat(none, shapeLike(a, {})), count, &Scalar::min, [&](Index i) {
    return fails(a(joined(i, i.back()))).select((i.back() + 1).to(none.type()), none);
  });
  return b.map(first.shape(), [&](Index i) { return first(i).eq(none).select(0, first(i)); });
}

} // namespace heddle::frontend
