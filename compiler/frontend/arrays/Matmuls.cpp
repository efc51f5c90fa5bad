// A complex matmul is four real ones in one loop, so that it takes the same kernels.
#include "compiler/frontend/arrays/Algorithms.h"

namespace heddle::frontend {

static Scalar multiplyExactly(Scalar x, Scalar y) {
  auto product = arith::MulFOp::create(*x.builder, x.value, x.like(y).value);
  array::setPrecision(product, array::Precision::Highest);
  return {x.builder, x.builder->simplify(product)};
}

Array sumOfProducts(ProgramBuilder &b, Type type, Index shape, Index extents, Operands operands,
                    SumOptions options) {
  auto multiply = options.multiply ? options.multiply : multiplyExactly;
  size_t count = !isa<ComplexType>(type) ? 1 : options.isFirstReal ? 2 : 4;
  auto products = [&](Index i) {
    auto [x, y] = operands(i);
    Scalars terms;
    for (size_t term = 0; term < count; ++term)
      terms.push_back(multiply(term / 2 ? x.imag() : x.real(), term % 2 ? y.imag() : y.real()));
    return terms;
  };
  Accumulation add{pairwise(&Scalar::operator+), SmallVector<Type>(count, realType(type)), true};
  Arrays sums = b.reduce(Arrays(count, b.zeros(realType(type), shape)), extents, products, add);
  if (count < 4)
    return fromParts(sums, type)[0];
  return b.map(shape, [&](Index i) {
    Scalars s = readAll(sums, i);
    return complex(s[0] - s[3], s[1] + s[2]);
  });
}

} // namespace heddle::frontend
