// Running totals. A thread block sweeps a whole row, unless there are too few rows to fill a chip.
#include "compiler/frontend/arrays/Algorithms.h"

namespace heddle::frontend {

/// Scans each chunk of a row, starting from the total of the chunks before it.
static Arrays scanInChunks(ArrayRef<Array> sources, int64_t dim, const Accumulation &accumulation,
                           function_ref<Scalars(Index)> finish) {
  constexpr int64_t chunk = 4096;
  ProgramBuilder &b = *sources[0].builder;
  Scalars shape = sources[0].shape(), outer = with(shape, dim, shape[dim].ceilDiv(chunk));
  Scalars both = joined(outer, b.index(chunk));
  auto neutralFor = [&](const Array &x, TypedAttr neutral) {
    return b.constant(neutral).bitsAs(realType(x.element())).to(x.element());
  };
  auto readOrNeutral = [&](ArrayRef<Array> arrays, Index at) {
    auto read = [&](Array x, TypedAttr neutral) { return x.readOr(at, neutralFor(x, neutral)); };
    return zipWith(read, arrays, accumulation.neutrals);
  };
  auto element = [&](Index i) {
    return readOrNeutral(sources, with(i.drop_back(), dim, i[dim] * chunk + i.back()));
  };
  Arrays firsts;
  for (auto [x, neutral] : llvm::zip(sources, accumulation.neutrals))
    firsts.push_back(b.splat(neutralFor(x, neutral), outer));
  Arrays before =
      b.scan(b.reduce(firsts, both.back(), element, accumulation), dim, accumulation.combine);
  Arrays within = b.scan(b.generate(both, element), std::ssize(shape), accumulation.combine);
  Arrays totals = b.generate(both, [&](Index i) {
    return finish(accumulation.combine(readOrNeutral(before, with(i.drop_back(), dim, i[dim] - 1)),
                                       readAll(within, i)));
  });
  if (dim + 1 == std::ssize(shape) && (shape[dim] % chunk).is(0))
    return llvm::map_to_vector<2>(totals, [&](const Array &x) { return b.reshape(x, shape); });
  return b.generate(shape, [&](Index i) {
    return readAll(totals, joined(with(i, dim, i[dim] / chunk), i[dim] % chunk));
  });
}

Arrays scan(ArrayRef<Array> sources, ArrayRef<Array> firsts, int64_t dim, bool reverse,
            const Accumulation &accumulation) {
  constexpr int64_t fewRows = 8, longRow = 1 << 16;
  ProgramBuilder &b = *sources[0].builder;
  Scalars shape = b.commonShape(sources);
  auto inOrder = [&](Index i) {
    return reverse ? with(i, dim, shape[dim] - 1 - i[dim]) : Scalars(i);
  };
  auto widened = [&](Index scalars) { return b.convert(scalars, accumulation.types); };
  Combiner combine = [&](Index x, Index y) {
    return reverse ? accumulation.combine(y, x) : accumulation.combine(x, y);
  };
  Arrays elements =
      b.generate(shape, [&](Index i) { return widened(readAll(sources, inOrder(i))); });
  bool areFewAndLong = accumulation.commutative && (shape[dim] >= longRow).is(1) &&
                       (b.product(shape) <= shape[dim] * fewRows).is(1);
  auto finish = [&](Index totals) {
    return b.convert(accumulation.combine(widened(readAll(firsts)), totals), elementsOf(firsts));
  };
  if (!areFewAndLong) {
    Arrays totals = b.scan(elements, dim, combine);
    return b.generate(shape, [&](Index i) { return finish(readAll(totals, inOrder(i))); });
  }
  Arrays totals = scanInChunks(elements, dim, accumulation, finish);
  return reverse ? b.generate(shape, [&](Index i) { return readAll(totals, inOrder(i)); }) : totals;
}

} // namespace heddle::frontend
