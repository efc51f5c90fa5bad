// Scans and sorts, as a few passes in which every element is found alone.
#include "compiler/frontend/arrays/Algorithms.h"

namespace heddle::frontend {

/// Runs `pass` with a span of 1, `radix`, its square and so on, while that is below `length`.
static Arrays passes(ArrayRef<Array> first, Scalar length, int64_t radix,
                     function_ref<Arrays(ArrayRef<Array>, Scalar span, Scalar number)> pass) {
  ProgramBuilder &b = *first[0].builder;
  auto step = [&](const State &state) {
    Scalar span = state.indices[0], number = state.indices[1];
    return State{pass(state.arrays, span, number), {span * radix, number + 1}};
  };
  State state{Arrays(first), b.indices({1, 0})};
  if (!(length <= radix * radix).is(1))
    return b
        .whileLoop(
            state, [&](const State &s) { return std::pair(s.indices[0] < length, s); }, step)
        .arrays;
  while ((state.indices[0] < length).is(1))
    state = step(state);
  return state.arrays;
}

Arrays scan(ArrayRef<Array> sources, ArrayRef<Array> padding, int64_t dim, bool reverse,
            const Accumulation &accumulation) {
  constexpr int64_t radix = 16;
  ProgramBuilder &b = *sources[0].builder;
  Scalars shape = b.commonShape(sources);
  auto converted = [&](ArrayRef<Array> arrays, TypeRange types) {
    return b.generate(shape, [&](Index i) { return convert(readAll(arrays, i), types); });
  };
  // After a pass, an element holds the total of the `radix * span` that end at it.
  auto pass = [&](ArrayRef<Array> partial, Scalar span, Scalar) {
    return b.generate(shape, [&](Index i) {
      Scalars neutral = convert(readAll(padding), accumulation.types);
      return b.loop(b.index(radix), neutral, [&](Scalar k, Index totals) {
        Scalars at = with(i, dim, i[dim] + (reverse ? k : k - (radix - 1)) * span), next;
        for (auto [x, fill] : llvm::zip(partial, neutral))
          next.push_back(x.readOr(at, fill));
        return accumulation.combine(totals, next);
      });
    });
  };
  return converted(passes(converted(sources, accumulation.types), shape[dim], radix, pass),
                   elementsOf(sources));
}

Arrays sort(ArrayRef<Array> sources, int64_t dim, Less less) {
  ProgramBuilder &b = *sources[0].builder;
  Scalars shape = b.commonShape(sources);
  Scalar length = shape[dim];
  // Merges pairs of sorted runs. Each place searches for how many of the elements before it come
  // from the left run, and so takes some element whatever the comparator does.
  return passes(sources, length, 2, [&](ArrayRef<Array> runs, Scalar span, Scalar number) {
    Scalar steps = number + 1, pair = span * 2;
    return b.generate(shape, [&](Index i) {
      auto at = [&](Scalar place) {
        return llvm::map_to_vector<4>(
            runs, [&](const Array &x) { return x.readOr(with(i, dim, place)); });
      };
      Scalar before = i[dim] & (pair - 1), left = i[dim] - before;
      Scalar right = (left + span).min(length), end = (left + pair).min(length);
      Scalars range{(before - (end - right)).max(0), before.min(right - left)};
      range = b.loop(steps, range, [&](Scalar, Index r) {
        Scalar middle = (r[0] + r[1]) >> 1;
        Scalar tooMany = less(at(right + before - 1 - middle), at(left + middle)) | r[0].eq(r[1]);
        return tooMany.selectEach(Scalars{r[0], middle}, Scalars{middle + 1, r[1]});
      });
      Scalar l = left + range[0], r = right + before - range[0];
      return ((r < end) & ((l >= right) | less(at(r), at(l)))).selectEach(at(r), at(l));
    });
  });
}

} // namespace heddle::frontend
