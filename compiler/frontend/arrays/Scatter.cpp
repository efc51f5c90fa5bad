// A scatter gives the same bits on every run: one thread applies, in order, all the updates of an
// element.
//
// The updates are grouped into slots, which span their free dimensions. All of a slot's elements
// have one key: the position in the destination at which its free dimensions start. Two slots
// touch the same elements if their keys are equal, and none of the same otherwise.
#include "compiler/frontend/arrays/Algorithms.h"

namespace heddle::frontend {

namespace {

class Scatter {
public:
  Scatter(ArrayRef<Array> destinations, ArrayRef<Array> updates, const ScatterMap &map,
          const Combiner &combiner)
      : b(*destinations[0].builder), destinations(destinations), updates(updates), map(map),
        combiner(combiner), shape(b.commonShape(destinations)), updateShape(b.commonShape(updates)),
        slotShape(pick(updateShape, map.slotDims)), slots(b.product(slotShape)) {}

  Arrays run() {
    if (map.unique)
      return direct();
    std::optional<int64_t> count = slots.constant(), size = b.product(shape).constant();
    bool small = count && size && *count <= 256 && *size <= (1 << 22) / std::max(*count, 1L);
    return small ? byComparison() : bySorting();
  }

private:
  Scalar positionOf(Index at) { return isInside(b, at, shape).select(b.linearize(at, shape), -1); }

  Scalars updateIndex(Scalar slot, Index free) {
    Scalars at(updateShape.size(), slot);
    for (auto [dim, i] : llvm::zip(map.slotDims, b.delinearize(slot, slotShape)))
      at[dim] = i;
    for (auto [dim, i] : llvm::zip(map.freeDims, free))
      at[dim] = i;
    return at;
  }

  Scalar keyOf(Scalar slot) {
    return positionOf(map.target(updateIndex(slot, Scalars(map.freeDims.size(), b.index(0)))));
  }

  static Scalars readOrZero(ArrayRef<Array> arrays, Index at) {
    return llvm::map_to_vector<4>(arrays, [&](const Array &x) { return x.readOr(at); });
  }

  Scalars combine(Index old, Index at) {
    return convert(combiner(old, readOrZero(updates, at)), typesOf(old));
  }

  /// Writes back the results of a formula that gives the values, and then their position.
  Arrays write(Index extents, function_ref<Scalars(Index)> formula) {
    Arrays made = b.generate(extents, formula), results;
    for (auto [destination, values] : llvm::zip(destinations, made))
      results.push_back(b.scatter(destination, made.back(), values));
    return results;
  }

  Arrays direct() {
    return write(updateShape, [&](Index i) {
      Scalars target = map.target(i), values = combine(readOrZero(destinations, target), i);
      values.push_back(positionOf(target));
      return values;
    });
  }

  /// Every element looks at every slot: one kernel, for few of both.
  Arrays byComparison() {
    return b.generate(shape, [&](Index i) {
      Scalars start(i), free = pick(i, map.freeTargets);
      Scalar covered = b.boolean(true);
      for (auto [dim, target] : llvm::zip(map.freeDims, map.freeTargets)) {
        covered = covered & (i[target] < updateShape[dim]);
        start[target] = b.index(0);
      }
      Scalar key = b.linearize(start, shape);
      return b.loop(slots, readAll(destinations, i), [&](Scalar slot, Index old) {
        return (covered & keyOf(slot).eq(key))
            .selectEach(combine(old, updateIndex(slot, free)), old);
      });
    });
  }

  /// The slots are sorted by key, and the first of each run of equal keys does its work.
  Arrays bySorting() {
    Arrays keyed = b.generate(slots, [&](Index s) { return Scalars{keyOf(s[0]), s[0]}; });
    keyed = sort(keyed, 0, [](Index left, Index right) { return left[0] < right[0]; });
    Array keys = keyed[0], order = keyed[1];
    std::optional<int64_t> count = slots.constant();
    int bits = count ? std::bit_width(uint64_t(*count)) : 40;
    Array lengths = b.map(slots, [&](Index s) {
      Scalar key = keys(s);
      Scalars last = b.loop(b.index(bits), s, [&](Scalar bit, Index found) {
        Scalar further = found[0] + (b.index(int64_t(1) << bits) >> (bit + 1));
        return Scalars{keys.readOr(further, -1).eq(key).select(further, found[0])};
      });
      return ((key >= 0) & keys.readOr(s[0] - 1, -1).ne(key)).select(last[0] - s[0] + 1, 0);
    });

    Scalars extents = pick(updateShape, map.freeDims);
    extents.insert(extents.begin(), slots);
    return write(extents, [&](Index i) {
      auto member = [&](Scalar k) {
        return updateIndex(order.readOr(i[0] + k).to(b.getIndexType()), i.drop_front());
      };
      Scalar length = lengths(i[0]).to(b.getIndexType());
      Scalars target = map.target(member(b.index(0)));
      Scalars values = b.loop(length, readOrZero(destinations, target),
                              [&](Scalar k, Index old) { return combine(old, member(k)); });
      values.push_back((length > 0).select(b.linearize(target, shape), -1));
      return values;
    });
  }

  ProgramBuilder &b;
  ArrayRef<Array> destinations, updates;
  const ScatterMap &map;
  const Combiner &combiner;
  Scalars shape, updateShape;
  Scalars slotShape;
  Scalar slots;
};

} // namespace

Arrays scatter(ArrayRef<Array> destinations, ArrayRef<Array> updates, const ScatterMap &map,
               const Combiner &combine) {
  return Scatter(destinations, updates, map, combine).run();
}

} // namespace heddle::frontend
