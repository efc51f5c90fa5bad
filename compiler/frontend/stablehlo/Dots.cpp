// StableHLO's dots, and `chlo.ragged_dot`, in which one dimension of the left operand is cut into
// groups.
#include "compiler/frontend/stablehlo/Precision.h"

namespace heddle::frontend {

namespace {

/// The dimensions of one operand, by what they do.
struct Side {
  Side(Array array, Integers batch, Integers contracting, ArrayRef<int64_t> group, StringRef what)
      : array(array), batch(std::move(batch)), contracting(std::move(contracting)) {
    Integers named =
        llvm::to_vector(llvm::concat<const int64_t>(this->batch, this->contracting, group));
    array.builder->requireDims(named, array.rank(), what);
    free = otherDims(array.rank(), named);
  }
  Scalars sizes(ArrayRef<int64_t> dims) const { return pick(array.shape(), dims); }

  Array array;
  Integers batch, contracting, free;
};

Scalars resultShape(const Side &left, const Side &right) {
  return joined(left.sizes(left.batch), left.sizes(left.free), right.sizes(right.free));
}

/// The index in each operand, for the result's indices and then the contracted ones.
std::pair<Scalars, Scalars> indicesAt(const Side &left, const Side &right, Index i,
                                      Scalar group = {}) {
  auto in = [&](const Side &side, size_t firstFree) {
    Scalars at =
        with(Scalars(side.array.rank(), group), side.batch, i.take_front(side.batch.size()));
    at = with(at, side.free, i.slice(firstFree, side.free.size()));
    return with(at, side.contracting, i.take_back(side.contracting.size()));
  };
  return {in(left, left.batch.size()), in(right, left.batch.size() + left.free.size())};
}

Array dot(Op op, const Integers &leftBatch, const Integers &rightBatch,
          const Integers &leftContracting, const Integers &rightContracting) {
  Array x = op[0], y = op[1];
  Side left(x, leftBatch, leftContracting, {}, "batching and contracting dimensions");
  Side right(y, rightBatch, rightContracting, {}, "batching and contracting dimensions");
  for (Integers Side::*dims : {&Side::batch, &Side::contracting}) {
    if (!op.b.requireCount((right.*dims).size(), (left.*dims).size(), "dimensions on the right"))
      return {};
    for (auto [l, r] : llvm::zip(left.*dims, right.*dims))
      op.b.require(x.size(l).eq(y.size(r)), "cannot multiply shapes ({}) and ({})",
                   {x.shape(), y.shape()});
  }
  Scalars shape = resultShape(left, right), extents = left.sizes(left.contracting);
  DotAlgorithm algorithm(op);
  if (algorithm.splits()) {
    x = algorithm.partsOf(x, 0);
    y = algorithm.partsOf(y, 1);
    extents = joined(x.size(0), extents);
  }
  return algorithm.sum(shape, extents, [&](Index i) {
    auto [l, r] = indicesAt(left, right, i);
    Index term = i.slice(shape.size(), algorithm.splits());
    return std::pair{x(joined(term, l)), y(joined(term, r))};
  });
}

/// The op has its dimensions by name, and an export has them in a list.
Integers dimensions(Op op, StringRef name, size_t place) {
  auto list = dyn_cast_or_null<ArrayAttr>(op.find("ragged_dot_dimension_numbers"));
  if (!list)
    return op.integers((name + "_dimensions").str());
  auto numbers = place < list.size() ? dyn_cast<DenseIntElementsAttr>(list[place]) : nullptr;
  if (!numbers || !numbers.getElementType().isInteger(64) || numbers.size() > 64)
    return op.b.refuse("needs six lists of dimensions");
  return Integers(numbers.getValues<int64_t>());
}

class RaggedDot {
public:
  explicit RaggedDot(Op op)
      : b(op.b), algorithm(op), group(dimensions(op, "rhs_group", 5)),
        left(op[0], dimensions(op, "lhs_batching", 0), dimensions(op, "lhs_contracting", 2), {},
             allDims),
        right(op[1], dimensions(op, "rhs_batching", 1), dimensions(op, "rhs_contracting", 3), group,
              allDims) {
    Integers cut = dimensions(op, "lhs_ragged", 4);
    if (!b.requireCount(cut.size(), 1, "ragged dimensions") ||
        !b.requireDims(ragged = cut[0], left.array.rank(), "ragged dimensions"))
      return;
    b.requireCount(group.size(), llvm::is_contained(left.free, ragged), "group dimensions");
    b.requireShape(left.sizes(left.batch), right.sizes(right.batch));
    b.requireShape(depth(), right.sizes(right.contracting));
    if (op[2].rank() != 1 || !op[2].element().isInteger() || algorithm.splits())
      b.refuse("needs one list of group sizes, and one dot for each term; map it over the batch "
               "with a loop, or ask for a precision in place of an algorithm");
    groups = op[2].size(0);
    if (!group.empty())
      b.requireShape(right.sizes(group), groups);
    // A group that passes the end is cut there.
    length = left.array.size(ragged);
    Array totals =
        runningSum(b.map(groups, [&](Index g) { return number(op[2](g)).clamp(0, length); }));
    ends = b.map(groups, [&](Index g) { return number(totals(g)).min(length); });
  }

  Array run() {
    if (b.hasRefused)
      return {};
    if (!group.empty())
      return withRaggedRows();
    if (llvm::is_contained(left.contracting, ragged))
      return withRaggedDepth();
    return algorithm.sum(shape(), depth(),
                         [&](Index i) { return operands(i, {}, std::identity()); });
  }

private:
  static constexpr StringLiteral allDims = "batching, contracting and group dimensions";

  Scalar number(Scalar x) { return x.to(b.getIndexType()); }
  Scalar startOf(Scalar g) { return number(ends.readOr(g - 1)); }
  Scalar countOf(Scalar g) { return number(ends.readOr(g)) - startOf(g); }
  Array zeros(Index extents) { return b.zeros(b.getI64Type(), extents); }
  Scalars shape() { return resultShape(left, right); }
  Scalars depth() { return left.sizes(left.contracting); }

  /// There are few groups, so each adds up those before it.
  Array runningSum(Array counts) {
    auto term = [&](Index i) { return (i[1] <= i[0]).select(counts(i[1]), 0); };
    return b.reduce(zeros(groups), groups, &Scalar::operator+, term);
  }

  /// For the result's indices and then the contracted ones. `move` changes the ragged index.
  std::pair<Scalar, Scalar> operands(Index i, Scalar own, function_ref<Scalar(Scalar)> move) {
    auto [l, r] = indicesAt(left, right, i, own);
    l[ragged] = move(l[ragged]);
    for (auto [ours, theirs] : llvm::zip(left.contracting, right.contracting))
      r[theirs] = l[ours];
    return {left.array.readOr(l), group.empty() ? right.array.readOr(r) : right.array(r)};
  }

  /// Each group has a result of its own, and sums only its own steps.
  Array withRaggedDepth() {
    bool canStop = left.contracting.size() == 1 && !length.is(1);
    Array starts = b.map(groups, [&](Index g) { return startOf(g[0]); });
    Array counts = b.map(groups, [&](Index g) { return countOf(g[0]); });
    return algorithm.sum(joined(groups, shape()), depth(), [&](Index i) {
      Scalar start = number(starts(i[0])), count = number(counts(i[0]));
      return operands(i.drop_front(), {}, [&](Scalar k) {
        return canStop ? start + b.until(k, count) : (k < count).select(start + k, -1);
      });
    });
  }

  /// Each group's rows are rounded up to whole tiles, and each tile is a dot with one group's
  /// matrix. The result is then a view of the rows that count.
  Array withRaggedRows() {
    if (groups.is(0))
      return algorithm.finish(b.zeros(algorithm.sumType, shape()));
    int64_t height = std::clamp<int64_t>(
        llvm::PowerOf2Ceil((length / groups.max(1)).constant().value_or(128)), 16, 128);
    Scalar tiles = (length + groups * (height - 1)) / height;
    Array tileEnds =
        runningSum(b.map(groups, [&](Index g) { return countOf(g[0]).ceilDiv(height); }));
    auto firstTileOf = [&](Scalar g) { return number(tileEnds.readOr(g - 1)); };
    // For each tile: its group, its first row, and whether it is needed.
    auto entries = [&](Index i) {
      Scalar within = i[0] - firstTileOf(i[1]);
      return ((within >= 0) & (i[0] < number(tileEnds(i[1]))))
          .selectEach({i[1], startOf(i[1]) + within * height, b.index(1)}, b.indices({0, 0, 0}));
    };
    Arrays none(3, zeros(tiles));
    Arrays table = b.reduce(none, groups, entries,
                            b.accumulation(pairwise(&Scalar::operator+), elementsOf(none)));

    int64_t dim = std::ssize(left.batch) + (llvm::find(left.free, ragged) - left.free.begin());
    Scalars padded = joined(tiles, with(shape(), dim, b.index(height))), steps = depth();
    Array dots = algorithm.sum(padded, steps, [&](Index i) {
      Scalars at(i.drop_front());
      if (steps.size() == 1)
        at.back() = b.until(at.back(), number(table[2](i[0])) * steps[0]);
      return operands(at, number(table[0](i[0])),
                      [&](Scalar row) { return number(table[1](i[0])) + row; });
    });

    // One more than each row's place among the tiles' rows, or zero if it is in no group.
    Array places = b.reduce(zeros(length), groups, &Scalar::operator+, [&](Index i) {
      Scalar within = i[0] - startOf(i[1]);
      return ((within >= 0) & (within < countOf(i[1])))
          .select(firstTileOf(i[1]) * height + within + 1, 0);
    });
    return b.map(shape(), [&](Index i) {
      Scalar place = number(places(i[dim])) - 1;
      Scalars at = with(i, dim, place & (height - 1));
      return dots.readOr(joined(place >> std::countr_zero(uint64_t(height)), at));
    });
  }

  ProgramBuilder &b;
  DotAlgorithm algorithm;
  Integers group;
  Side left, right;
  int64_t ragged = 0;
  Scalar groups, length;
  Array ends;
};

} // namespace

void addHloDotRules(Rules &rules) {
  rules.add("stablehlo.dot", [](Op op) { return dot(op, {}, {}, {op[0].rank() - 1}, {0}); });
  rules.add("stablehlo.dot_general", [](Op op) {
    return dot(op, op.integers("lhs_batching_dimensions"), op.integers("rhs_batching_dimensions"),
               op.integers("lhs_contracting_dimensions"),
               op.integers("rhs_contracting_dimensions"));
  });
  rules.add("chlo.ragged_dot", [](Op op) { return RaggedDot(op).run(); });
}

} // namespace heddle::frontend
