// `chlo.ragged_dot`: a product in which one dimension of the left operand is cut into groups.
#include "compiler/frontend/arrays/Algorithms.h"
#include "compiler/frontend/stablehlo/Precision.h"
#include "compiler/frontend/stablehlo/Stablehlo.h"

namespace heddle::frontend {

namespace {

/// The op has its dimensions by name, and an export has them in a list.
Integers dimensions(const Source &op, StringRef name, size_t place) {
  auto list = dyn_cast_or_null<ArrayAttr>(op.find("ragged_dot_dimension_numbers"));
  if (!list)
    return op.integers((name + "_dimensions").str());
  auto numbers = place < list.size() ? dyn_cast<DenseIntElementsAttr>(list[place]) : nullptr;
  if (!numbers || !numbers.getElementType().isInteger(64) || numbers.size() > 64)
    refuse("needs six lists of dimensions");
  return Integers(numbers.getValues<int64_t>());
}

class RaggedDot {
public:
  explicit RaggedDot(const Source &op)
      : b(op.b), algorithm(op), left(op[0]), right(op[1]),
        leftBatch(dimensions(op, "lhs_batching", 0)), rightBatch(dimensions(op, "rhs_batching", 1)),
        leftSummed(dimensions(op, "lhs_contracting", 2)),
        rightSummed(dimensions(op, "rhs_contracting", 3)), group(dimensions(op, "rhs_group", 5)) {
    Integers cut = dimensions(op, "lhs_ragged", 4);
    requireCount(cut.size(), 1, "ragged dimensions");
    requireDims(ragged = cut[0], left.rank(), "ragged dimensions");
    rows = freeDims(left, {leftBatch, leftSummed});
    columns = freeDims(right, {rightBatch, rightSummed, group});
    requireCount(group.size(), llvm::is_contained(rows, ragged), "group dimensions");
    b.requireShape(pick(left.shape(), leftBatch), pick(right.shape(), rightBatch));
    b.requireShape(pick(left.shape(), leftSummed), pick(right.shape(), rightSummed));
    if (op[2].rank() != 1 || !op[2].element().isInteger() || algorithm.splits())
      refuse("needs one list of group sizes, and one product for each term; map it over the batch "
             "with a loop, or ask for a precision in place of an algorithm");
    groups = op[2].size(0);
    if (!group.empty())
      b.requireShape(right.size(group[0]), groups);
    // A group that passes the end is cut there.
    Scalar length = left.size(ragged);
    Array totals =
        runningSum(b.map(groups, [&](Index g) { return number(op[2](g)).clamp(0, length); }));
    ends = b.map(groups, [&](Index g) { return number(totals(g)).min(length); });
  }

  Array run() {
    if (!group.empty())
      return withRaggedRows();
    if (llvm::is_contained(leftSummed, ragged))
      return withRaggedDepth();
    return algorithm.sum(shape(), depth(), [&](Index i) { return factors(i, {}, nullptr); });
  }

private:
  static Integers freeDims(Array x, ArrayRef<Integers> named) {
    Integers all;
    for (const Integers &dims : named)
      all.append(dims);
    requireDims(all, x.rank(), "batching, contracting and group dimensions");
    return otherDims(x.rank(), all);
  }

  Scalar number(Scalar x) { return x.to(b.getIndexType()); }
  Scalar startOf(Scalar g) { return number(ends.readOr(g - 1)); }
  Scalar countOf(Scalar g) { return number(ends.readOr(g)) - startOf(g); }
  Accumulation sums() {
    return b.accumulation([](Index x, Index y) { return Scalars{x[0] + y[0]}; }, b.getI64Type());
  }
  Array zeros(Index extents) { return b.splat(b.constant(b.getI64Type(), 0), extents); }

  /// There are few groups, so each adds up those before it.
  Array runningSum(Array counts) {
    auto term = [&](Index i) { return Scalars{(i[1] <= i[0]).select(counts(i[1]), 0)}; };
    return b.reduce(zeros(groups), groups, term, sums())[0];
  }

  Scalars shape() {
    Scalars sizes = pick(left.shape(), leftBatch);
    sizes.append(pick(left.shape(), rows));
    sizes.append(pick(right.shape(), columns));
    return sizes;
  }
  Scalars depth() { return pick(left.shape(), leftSummed); }

  /// For the result's indices and then the summed ones. `place` moves the ragged index.
  std::pair<Scalar, Scalar> factors(Index i, Scalar own, function_ref<Scalar(Scalar)> place) {
    Scalars l(left.rank()), r(right.rank(), own);
    auto take = [&](ArrayRef<int64_t> leftDims, ArrayRef<int64_t> rightDims) {
      for (size_t n = 0; n < std::max(leftDims.size(), rightDims.size()); ++n) {
        Scalar index = i.consume_front();
        if (!leftDims.empty())
          index = l[leftDims[n]] = leftDims[n] == ragged && place ? place(index) : index;
        if (!rightDims.empty())
          r[rightDims[n]] = index;
      }
    };
    take(leftBatch, rightBatch);
    take(rows, {});
    take({}, columns);
    take(leftSummed, rightSummed);
    Scalar x = left.readOr(l);
    return {x, group.empty() ? right.readOr(r) : right(r)};
  }

  /// Each group has a result of its own, and sums only its own steps.
  Array withRaggedDepth() {
    Scalars extents = shape();
    extents.insert(extents.begin(), groups);
    bool canStop = leftSummed.size() == 1 && !left.size(ragged).is(1);
    Array starts = b.map(groups, [&](Index g) { return startOf(g[0]); });
    Array counts = b.map(groups, [&](Index g) { return countOf(g[0]); });
    return algorithm.sum(extents, depth(), [&](Index i) {
      Scalar start = number(starts(i[0])), count = number(counts(i[0]));
      return factors(i.drop_front(), {}, [&](Scalar k) {
        return canStop ? start + b.until(k, count) : (k < count).select(start + k, -1);
      });
    });
  }

  /// Each group's rows are rounded up to whole tiles, and each tile is a product with one group's
  /// matrix. The result is then a view of the rows that count.
  Array withRaggedRows() {
    Scalar length = left.size(ragged);
    if (groups.is(0))
      return algorithm.finish(b.splat(b.constant(algorithm.sumType, 0), shape()));
    int64_t height = std::clamp<int64_t>(
        llvm::PowerOf2Ceil((length / groups.max(1)).constant().value_or(128)), 16, 128);
    Scalar tiles = (length + groups * (height - 1)) / height;
    Array tileEnds =
        runningSum(b.map(groups, [&](Index g) { return countOf(g[0]).ceilDiv(height); }));
    auto firstTileOf = [&](Scalar g) { return number(tileEnds.readOr(g - 1)); };
    // For each tile: its group, its first row, and whether it is needed.
    Accumulation three = b.accumulation(
        [](Index x, Index y) { return Scalars{x[0] + y[0], x[1] + y[1], x[2] + y[2]}; },
        SmallVector<Type>(3, b.getI64Type()));
    Arrays table = b.reduce(
        Arrays(3, zeros(tiles)), groups,
        [&](Index i) {
          Scalar within = i[0] - firstTileOf(i[1]);
          return ((within >= 0) & (i[0] < number(tileEnds(i[1]))))
              .selectEach(Scalars{i[1], startOf(i[1]) + within * height, b.index(1)},
                          b.indices({0, 0, 0}));
        },
        three);

    size_t dim = leftBatch.size() + (llvm::find(rows, ragged) - rows.begin());
    Scalars padded = with(shape(), int64_t(dim), b.index(height)), steps = depth();
    padded.insert(padded.begin(), tiles);
    Array products = algorithm.sum(padded, steps, [&](Index i) {
      Scalars at(i.drop_front());
      if (steps.size() == 1)
        at.back() = b.until(at.back(), number(table[2](i[0])) * steps[0]);
      return factors(at, number(table[0](i[0])),
                     [&](Scalar row) { return number(table[1](i[0])) + row; });
    });

    // One more than each row's place among the tiles' rows, or zero if it is in no group.
    Array places = b.reduce(
        zeros(length), groups,
        [&](Index i) {
          Scalar within = i[0] - startOf(i[1]);
          return Scalars{((within >= 0) & (within < countOf(i[1])))
                             .select(firstTileOf(i[1]) * height + within + 1, 0)};
        },
        sums())[0];
    return b.map(shape(), [&](Index i) {
      Scalar place = number(places(i[dim])) - 1;
      Scalars at = with(i, int64_t(dim), place & (height - 1));
      at.insert(at.begin(), place >> std::countr_zero(uint64_t(height)));
      return products.readOr(at);
    });
  }

  ProgramBuilder &b;
  DotAlgorithm algorithm;
  Array left, right, ends;
  Integers leftBatch, rightBatch, leftSummed, rightSummed, group, rows, columns;
  int64_t ragged = 0;
  Scalar groups;
};

} // namespace

void addHloRaggedDotRule(Rules &rules) {
  rules.add("chlo.ragged_dot", [](const Source &op) { return RaggedDot(op).run(); });
}

} // namespace heddle::frontend
