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
    SmallVector<int64_t> ownDims = llvm::filter_to_vector(
        map.slotDims, [&](int64_t dim) { return !llvm::is_contained(map.batchDims, dim); });
    if (b.product(pick(updateShape, ownDims)).constant().value_or(fewSlots + 1) <= fewSlots &&
        llvm::all_of(destinations, isFilled))
      return bySelection(ownDims);
    if (map.unique)
      return direct();
    std::optional<int64_t> count = slots.constant(), size = b.product(shape).constant();
    bool small = count && size && *count <= 256 && *size <= (1 << 22) / std::max(*count, 1L);
    if (small)
      return byComparison();
    if (count && *count <= 1024 && replaces())
      return byLastOfEach();
    sortSlots();
    // Unless most of the destination stays as it is, to rewrite all of it costs no more.
    std::optional<int64_t> updated = b.product(updateShape).constant();
    return size && updated && *size / 8 > *updated ? byRuns() : byDestination();
  }

private:
  static constexpr int64_t fewSlots = 8;

  static bool isFilled(const Array &array) {
    auto source = array.value.getDefiningOp<linalg::GenericOp>();
    return source &&
           llvm::all_of(source.getBody()->without_terminator(), llvm::IsaPred<arith::ConstantOp>) &&
           source.getInputs().empty();
  }

  /// Every element looks at the few slots of its batch. That is a formula, which fuses, as the
  /// gradient of picking each row's label should.
  Arrays bySelection(ArrayRef<int64_t> ownDims) {
    Scalars ownShape = pick(updateShape, ownDims);
    int64_t count = *b.product(ownShape).constant();
    return b.generate(shape, [&](Index i) {
      Scalars values = readAll(destinations, i);
      for (int64_t slot = 0; slot < count; ++slot) {
        Scalars at = updateIndex(b.index(0), pick(i, map.freeTargets));
        at = with(at, map.batchDims, pick(i, map.batchTargets));
        at = with(at, ownDims, b.delinearize(b.index(slot), ownShape));
        Scalar hits = isCovered(i);
        for (auto [target, own] : llvm::zip(map.target(at), i))
          hits = hits & target.eq(own);
        values = hits.selectEach(combine(values, at), values);
      }
      return values;
    });
  }

  Scalar positionOf(Index at) { return isInside(b, at, shape).select(b.linearize(at, shape), -1); }

  Scalars updateIndex(Scalar slot, Index free) {
    Scalars at(updateShape.size(), slot);
    return with(with(at, map.slotDims, b.delinearize(slot, slotShape)), map.freeDims, free);
  }

  /// A number for each free dimension.
  Scalars allFree(int64_t number) { return Scalars(map.freeDims.size(), b.index(number)); }
  Scalar keyOf(Scalar slot) { return positionOf(map.target(updateIndex(slot, allFree(0)))); }

  /// Whether an update takes the place of what was there.
  bool replaces() {
    bool does = elementsOf(destinations) == elementsOf(updates);
    b.pairRegion(elementsOf(destinations), [&](Index old, Index given) {
      does = does && valuesOf(combiner(old, given)) == valuesOf(given);
      return Scalars();
    });
    return does;
  }

  Scalars combine(Index old, Index at) {
    return b.convert(combiner(old, readAllOrZero(updates, at)), typesOf(old));
  }

  Arrays write(Array positions, ArrayRef<Array> values) {
    Arrays results;
    for (auto [destination, own] : llvm::zip(destinations, values))
      results.push_back(b.scatter(destination, positions, own));
    return results;
  }

  Arrays direct() {
    Arrays made = b.generate(updateShape, [&](Index i) {
      Scalars target = map.target(i), values = combine(readAllOrZero(destinations, target), i);
      values.push_back(positionOf(target));
      return values;
    });
    return write(made.back(), made);
  }

  /// Of the slots with one key, only the last is written.
  Arrays byLastOfEach() {
    Array all = b.map(slots, [&](Index s) { return keyOf(s[0]); });
    Array isReplaced = b.reduce(b.zeros(b.getI1Type(), slots), slots, &Scalar::operator|,
                                [&](Index s) { return (s[1] > s[0]) & all(s[0]).eq(all(s[1])); });
    auto position = [&](Index i) {
      Scalar slot = b.linearize(pick(i, map.slotDims), slotShape);
      return isReplaced(slot).select(-1, positionOf(map.target(i)));
    };
    return write(b.map(updateShape, position), updates);
  }

  /// The key of the slots that could reach an element of the destination.
  Scalar keyAt(Index i) { return b.linearize(with(i, map.freeTargets, allFree(0)), shape); }

  Scalar isCovered(Index i) {
    Scalar covered = b.boolean(true);
    for (auto [dim, target] : llvm::zip(map.freeDims, map.freeTargets))
      covered = covered & (i[target] < updateShape[dim]);
    return covered;
  }

  /// Every element looks at every slot: one kernel, for few of both.
  Arrays byComparison() {
    return b.generate(shape, [&](Index i) {
      Scalar covered = isCovered(i), key = keyAt(i);
      return b.loop(slots, readAll(destinations, i), [&](Scalar slot, Index old) {
        return (covered & keyOf(slot).eq(key))
            .selectEach(combine(old, updateIndex(slot, pick(i, map.freeTargets))), old);
      });
    });
  }

  void sortSlots() {
    Type type = (b.product(shape) < INT32_MAX).is(1) ? b.getI32Type() : b.getI64Type();
    Type slotType = (slots < INT32_MAX).is(1) ? type : b.getI64Type();
    Arrays keyed{b.map(slots, [&](Index s) { return keyOf(s[0]).to(type); }),
                 b.map(slots, [&](Index s) { return s[0].to(slotType); })};
    keyed = sort(keyed, 0, [](Index left, Index right) { return left[0] < right[0]; });
    keys = keyed[0], order = keyed[1];
  }

  /// For each of some keys, how many slots have a lesser one.
  Scalars countBelow(ArrayRef<Scalar> wanted) {
    std::optional<int64_t> count = slots.constant();
    int bits = count ? std::bit_width(uint64_t(*count)) : 40;
    return b.loop(b.index(bits), Scalars(wanted.size(), b.index(0)), [&](Scalar bit, Index found) {
      Scalars next;
      for (auto [below, key] : llvm::zip(found, wanted)) {
        Scalar further = below + (b.index(int64_t(1) << bits) >> (bit + 1));
        Scalar isLess = keys.readOr(further - 1).to(b.getIndexType()) < key;
        next.push_back((isLess & (further <= slots)).select(further, below));
      }
      return next;
    });
  }

  /// Applies a run of the sorted slots, in their order.
  Scalars applyRun(Index old, Scalar first, Scalar length, Index free) {
    return b.loop(length.to(b.getIndexType()), old, [&](Scalar k, Index sofar) {
      Scalar slot = order.readOr(first.to(b.getIndexType()) + k).to(b.getIndexType());
      return combine(sofar, updateIndex(slot, free));
    });
  }

  /// Each element of the destination looks up its run.
  Arrays byDestination() {
    Arrays runs = b.generate(with(shape, map.freeTargets, allFree(1)),
                             [&](Index i) { return countBelow({keyAt(i), keyAt(i) + 1}); });
    return b.generate(shape, [&](Index i) {
      Scalars run = readAll(runs, with(i, map.freeTargets, allFree(0)));
      Scalar length = run[1] - run[0];
      if (!llvm::equal(pick(shape, map.freeTargets), pick(updateShape, map.freeDims),
                       [&](Scalar x, Scalar y) { return b.same(x, y); }))
        length = isCovered(i).select(length, 0);
      return applyRun(readAll(destinations, i), run[0], length, pick(i, map.freeTargets));
    });
  }

  /// The first slot of each run does its work.
  Arrays byRuns() {
    Array lengths = b.map(slots, [&](Index s) {
      Scalar key = keys(s), end = countBelow(key.to(b.getIndexType()) + 1)[0];
      return ((key >= 0) & keys.readOr(s[0] - 1, -1).ne(key)).select(end - s[0], 0);
    });
    Scalars extents = joined(slots, pick(updateShape, map.freeDims));
    auto targetOf = [&](Index i) {
      return map.target(
          updateIndex(order(i[0]).to(b.getIndexType()).clamp(0, slots - 1), i.drop_front()));
    };
    Arrays values = b.generate(extents, [&](Index i) {
      return applyRun(readAllOrZero(destinations, targetOf(i)), i[0], lengths(i[0]),
                      i.drop_front());
    });
    auto position = [&](Index i) {
      return (lengths(i[0]) > 0).select(b.linearize(targetOf(i), shape), -1);
    };
    return write(b.map(extents, position), values);
  }

  ProgramBuilder &b;
  ArrayRef<Array> destinations, updates;
  const ScatterMap &map;
  const Combiner &combiner;
  Scalars shape, updateShape;
  Scalars slotShape;
  Scalar slots;
  /// Once the slots are sorted.
  Array keys, order;
};

} // namespace

Arrays scatter(ArrayRef<Array> destinations, ArrayRef<Array> updates, const ScatterMap &map,
               const Combiner &combine) {
  return Scatter(destinations, updates, map, combine).run();
}

} // namespace heddle::frontend
