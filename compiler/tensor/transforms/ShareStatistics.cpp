// An attention finds each row's greatest score and its sum of weights on the way. So a program that
// also needs those, for a log-sum-exp or a gradient, need not sweep the keys for them.
//
// With `mean`, `top` and `total` from the attention, and `scale = total * exp(top - shift)`:
//
//   max_k s                                  is  top
//   sum_k exp(s - shift)                     is  scale
//   sum_k exp(s - shift) v[k, d]             is  scale * mean[d]
//   sum_k exp(s - shift) sum_d a[d] v[k, d]  is  sum_d scale * mean[d] * a[d]
#include "compiler/tensor/analysis/Comparison.h"
#include "compiler/tensor/transforms/Attention.h"
#include "compiler/tensor/transforms/Inline.h"
#include "compiler/tensor/transforms/Motion.h"

namespace heddle::fused {

namespace {

using Term = Weight::Term;
enum Result : uint8_t { Mean, Top, Total };

AttendOp attendIn(MapOp map) {
  return map.getOps<AttendOp>().empty() ? nullptr : *map.getOps<AttendOp>().begin();
}

ReduceOp reduceIn(MapOp map) { return *map.getOps<ReduceOp>().begin(); }

std::optional<Weight> weightOf(ReduceOp sum) {
  return isSumFromZero(sum) ? Weight::of(sum, yielded(sum.getElements())[0]) : std::nullopt;
}

/// A copy of a map that has `mean`, and then the statistics with the queries along their rows.
MapOp copyWithStatistics(MapOp map, Value mean) {
  Nest nest(map);
  SmallVector<int64_t> ofRows;
  for (Variables side : {nest.batch, nest.rows})
    for (int64_t dim = 0; dim < std::ssize(map.getExtents()); ++dim)
      if (side >> dim & 1)
        ofRows.push_back(dim);
  ImplicitLocOpBuilder b(map.getLoc(), map);
  Type type = attendIn(map).getMean().getType();
  MapOp copy =
      createMap(b, {mean.getType(), type, type}, map.getExtents(), {map.dimsOf(0), ofRows, ofRows});
  copy.setStrategyAttr(map.getStrategyAttr());
  IRMapping mapping = cloneInto(b, map.getRegion(), copy.getBody()->getArguments());
  auto yield = YieldOp::create(b, mapping.lookup(mean));
  yield->insertOperands(1, withStatistics(attendIn(copy)).getStatistics());
  tidy(copy);
  return copy;
}

/// The loads that tell a kernel's indices apart: those of the scores' dots, and of the values.
SmallVector<LoadOp> landmarksOf(ValueRange elements) {
  SmallVector<LoadOp> loads;
  SetVector<Operation *> reached;
  auto reach = [&](Value value) {
    if (Operation *op = value.getDefiningOp(); op && op->getParentOfType<MapOp>())
      reached.insert(op);
  };
  reach(elements[0]);
  for (size_t i = 0; i < reached.size(); ++i) {
    llvm::append_range(loads, opsIn<LoadOp>(reached[i]));
    llvm::for_each(reached[i]->getOperands(), reach);
  }
  if (auto load = elements.size() > 1 ? withoutCasts(elements[1]).getDefiningOp<LoadOp>() : nullptr)
    loads.push_back(load);
  return loads;
}

/// Finds the indices at which a kernel has what a sweep in another map needs.
class Match {
public:
  /// Without values, only the scores count.
  Match(MapOp kernel, Operation *sweep, ValueRange elements)
      : kernel(kernel), attend(attendIn(kernel)), solved(kernel.getExtents().size()) {
    OperandRange own = yielded(attend.getElements());
    bool hasValues = elements.size() > 1;
    if (lengthOf(attend) != lengthOf(sweep) || (hasValues && elements.size() != own.size()))
      return;
    for (LoadOp ours : landmarksOf(own.take_front(elements.size())))
      for (LoadOp theirs : landmarksOf(elements))
        if (withoutReshapes(ours.getSource()) == withoutReshapes(theirs.getSource()) &&
            !llvm::is_contained(tried, theirs)) {
          solve(ours, theirs);
          break;
        }
    Nest nest(kernel);
    Algebra &algebra = comparison.algebra;
    for (auto [index, found, extent] :
         llvm::zip(kernel.getBody()->getArguments(), solved, kernel.getExtents())) {
      if (!found && nest.dependence.of(index) & nest.all & (hasValues ? ~0ULL : ~nest.columns))
        return;
      if (found = found.value_or(0); !algebra.isWithin(*found, algebra.of(extent)))
        return;
      algebra.substitute(index, *found);
    }
    comparison.pair(attend.getElements(), sweep->getRegion(0));
    holds = llvm::all_of(llvm::zip(own, elements), [&](auto pair) {
      return comparison.same(withoutExtensions(std::get<0>(pair)),
                             withoutExtensions(std::get<1>(pair)));
    });
  }

  SmallVector<Value> emit(ImplicitLocOpBuilder &b) {
    return llvm::map_to_vector(solved, [&](const std::optional<Index> &index) {
      return comparison.algebra.emit(b, index.value_or(0));
    });
  }

  bool holds = false;

private:
  /// Each index of the kernel is a digit of the position that the other load reads.
  void solve(LoadOp ours, LoadOp theirs) {
    Algebra alone, &algebra = comparison.algebra;
    tried.push_back(theirs);
    Index own = alone.positionOf(ours);
    Index position = algebra.positionOf(theirs) - own.coefficientOf({});
    for (auto [index, found, extent] :
         llvm::zip(kernel.getBody()->getArguments(), solved, kernel.getExtents()))
      if (int64_t stride = alone.strideOf(own, index).value_or(0).constant().value_or(0);
          stride > 0 && !found)
        found = algebra.divide(algebra.divide(position, stride).first, algebra.of(extent)).second;
  }

  MapOp kernel;
  AttendOp attend;
  Comparison comparison;
  SmallVector<std::optional<Index>> solved;
  SmallVector<LoadOp> tried;
};

class Sharer {
public:
  void add(MapOp map) {
    MapOp kernel = copyWithStatistics(map, yielded(map.getRegion())[0]);
    tile::replaceOp(map, kernel.getResult(Mean));
    kernels.push_back(kernel);
  }

  bool shareMaximum(MapOp map) {
    ReduceOp reduce = reduceIn(map);
    if (!isa_and_nonnull<arith::MaximumFOp>(combiningOp(reduce)))
      return false;
    ImplicitLocOpBuilder b(map.getLoc(), reduce);
    SmallVector<Value> found = find(b, reduce, yielded(reduce.getElements())[0], nullptr);
    if (found.empty())
      return false;
    Value top = convertFloat(b, found[Top], reduce.getType(0));
    replace(reduce, b.createOrFold<arith::MaximumFOp>(top, reduce.getFirsts()[0]));
    return true;
  }

  bool shareSum(MapOp map) {
    // The shift may by now be a load of the greatest score.
    inlineAll(map, [&](LoadOp load, Dependence &) {
      auto source = load.getSource().getDefiningOp<MapOp>();
      return load->getParentOp() == map && source && isElementwise(source);
    });
    ReduceOp sum = reduceIn(map);
    std::optional<Weight> weight = weightOf(sum);
    if (!weight || !weight->terms.empty() || weight->isNegated)
      return false;
    ImplicitLocOpBuilder b(map.getLoc(), sum);
    SmallVector<Value> found = find(b, sum, weight->score, [&](AttendOp attend) {
      return weight->roundsOnlyTo(sum.getType(0), yielded(attend.getElements())[1].getType());
    });
    if (!found.empty())
      replace(sum, scaleOf(b, found, *weight));
    return !found.empty();
  }

  bool shareDot(MapOp map) {
    Nest nest(map);
    auto sum = cast<ReduceOp>(nest.reductions[0]);
    if (nest.dots.size() != 1 || !isSumFromZero(sum))
      return false;
    auto [operand, value] = nest.dots[0];
    std::optional<Weight> weight = Weight::of(sum, operand);
    Type narrow = operand.getType() == value.getType() && bytesOf(value.getType()) > 1
                      ? value.getType()
                      : sum.getType(0);
    // Where a shift varies with the key, the sum is over queries, and has no statistics to give.
    if (!weight || !weight->roundsOnlyTo(sum.getType(0), narrow) || hasDots(sum, *weight) ||
        (weight->shifts.empty() && withoutExtensions(weight->score).getDefiningOp<arith::SubFOp>()))
      return false;
    ImplicitLocOpBuilder b(map.getLoc(), sum.getElements().front().getTerminator());
    replace(sum, sumByAttention(sum, *weight, convertFloat(b, value, narrow), narrow));
    return true;
  }

  /// Changes the order of the two sums, in a map that has the inner one's index as its last.
  bool shareSumOfDots(MapOp map) {
    if (!readSumOfDots(map))
      return false;
    ReduceOp sum = reduceIn(map);
    ImplicitLocOpBuilder b(map.getLoc(), map);
    SmallVector<Value> extents(map.getExtents());
    extents.push_back(createIndex(b, *lengthOf(readSumOfDots(map)->second)));
    MapOp terms = createMap(b, sum.getResultTypes(), extents);
    ValueRange indices = terms.getBody()->getArguments();
    IRMapping mapping = cloneInto(b, map.getRegion(), indices.drop_back());
    auto outer = mapping.lookup(sum.getResult(0)).getDefiningOp<ReduceOp>();
    YieldOp::create(b, outer.getResults());

    auto [weight, inner] = *readSumOfDots(terms);
    auto [query, key] = *Nest(terms).queryAndKeyOf(inner);
    b.setInsertionPoint(inner);
    IRMapping atIndex = cloneInto(b, inner.getElements(), indices.back());
    Type type = sum.getType(0);
    Type narrow = llvm::is_contained(weight.types, key.getType()) ? key.getType() : type;
    Value value = convertFloat(b, atIndex.lookupOrDefault(key), narrow);
    b.setInsertionPoint(outer.getElements().front().getTerminator());
    Value own = convertFloat(b, atIndex.lookupOrDefault(query), type);
    for (Operation *op : sliceOf(own, outer))
      op->moveBefore(outer);
    Value mean = sumByAttention(outer, weight, value, narrow);
    b.setInsertionPoint(outer);
    replace(outer, arith::MulFOp::create(b, mean, own));

    // The terms may have moved behind an attention, and the sum must be able to follow them.
    if (map->isBeforeInBlock(terms) && !moveAfter(map, terms)) {
      terms.erase();
      return false;
    }
    b.setInsertionPoint(sum);
    Value term;
    Value total = reduceWith<arith::AddFOp>(b, extents.back(), sum.getFirsts()[0], [&](Value step) {
      SmallVector<Value> at(map.getBody()->getArguments());
      at.push_back(step);
      return term = createLoad(b, terms.getResult(0), at, extents);
    });
    inlineLoad(term.getDefiningOp<LoadOp>());
    terms.erase();
    replace(sum, total);
    return true;
  }

private:
  static bool hasDots(ReduceOp sum, const Weight &weight) {
    return llvm::any_of(weight.terms,
                        [&](const Term &term) { return holdsReduction(sum, term.value); });
  }

  /// The weight without its one dot, and that dot.
  static std::optional<std::pair<Weight, ReduceOp>> readSumOfDots(MapOp map) {
    ReduceOp sum = reduceIn(map);
    std::optional<Weight> weight = weightOf(sum);
    if (!weight || !Nest(map).dots.empty())
      return std::nullopt;
    SmallVector<Term> dots = weight->take([&](const Term &term) {
      return term.role == Term::Times && isSumFromZero(term.value.getDefiningOp<ReduceOp>());
    });
    if (dots.size() != 1 || hasDots(sum, *weight) || !holdsReduction(sum, weight->score))
      return std::nullopt;
    auto inner = dots[0].value.getDefiningOp<ReduceOp>();
    auto operands = Nest(map).queryAndKeyOf(inner);
    if (!operands || inner.getType(0) != sum.getType(0) ||
        !weight->roundsOnlyTo(sum.getType(0), bytesOf((*operands)[1].getType()) > 1
                                                  ? (*operands)[1].getType()
                                                  : sum.getType(0)))
      return std::nullopt;
    return std::pair(*weight, inner);
  }

  static void replace(ReduceOp reduce, Value value) {
    auto map = reduce->getParentOfType<MapOp>();
    reduce.replaceAllUsesWith(ValueRange(value));
    tidy(map);
  }

  static Value scaleOf(ImplicitLocOpBuilder &b, ValueRange found, const Weight &weight) {
    Value exponent = found[Top];
    for (Value shift : weight.shifts)
      exponent = arith::SubFOp::create(b, exponent, convertFloat(b, shift, exponent.getType()));
    // If the shift is the greatest score, the exponent is zero, or NaN where that is infinite.
    if (weight.shifts.size() == 1 && Comparison().same(withoutCasts(weight.shifts[0]), found[Top]))
      return arith::AddFOp::create(b, found[Total], exponent);
    return arith::MulFOp::create(b, found[Total], math::ExpOp::create(b, exponent));
  }

  /// Loads the three results of the first kernel that has these elements, which then stands before
  /// the sweep's map.
  SmallVector<Value> find(ImplicitLocOpBuilder &b, Operation *sweep, ValueRange elements,
                          function_ref<bool(AttendOp)> suits) {
    auto map = sweep->getParentOfType<MapOp>();
    for (MapOp kernel : kernels) {
      Match match(kernel, sweep, elements);
      if (!match.holds || (suits && !suits(attendIn(kernel))) ||
          (map->isBeforeInBlock(kernel) && !moveAfter(map, kernel)))
        continue;
      SmallVector<Value> indices = match.emit(b);
      return {loadResult(b, kernel, Mean, indices), loadResult(b, kernel, Top, indices),
              loadResult(b, kernel, Total, indices)};
    }
    return {};
  }

  /// The sum of a weight times a value, from an attention that has rounded to `narrow` at most.
  Value sumByAttention(ReduceOp sum, Weight weight, Value value, Type narrow) {
    auto map = sum->getParentOfType<MapOp>();
    Type type = sum.getType(0);
    SmallVector<Term> all = weight.terms;
    SmallVector<Term> ofRow = weight.take([&](const Term &term) {
      return !isInside(sum, term.value) && !matchPattern(term.value, m_Constant());
    });
    AttendOp own = createAttend(sum, weight, value);
    ImplicitLocOpBuilder b(map.getLoc(), sum);
    SmallVector<Value> found = find(b, own, yielded(own.getElements()), [&](AttendOp attend) {
      Value stored = yielded(attend->getParentOfType<MapOp>().getRegion())[Mean];
      return withoutCasts(stored) == attend.getMean() &&
             llvm::all_of(std::array{stored, yielded(attend.getElements())[1]},
                          [&](Value x) { return x.getType() == type || x.getType() == narrow; });
    });
    if (found.empty()) {
      MapOp kernel = kernels.emplace_back(copyWithStatistics(map, own.getMean()));
      for (Result result : {Mean, Top, Total})
        found.push_back(loadResult(b, kernel, result, map.getBody()->getArguments()));
    }
    Value mean = zeroIfEmpty(b, convertFloat(b, found[Mean], type), found[Total]);
    Value scale = scaleOf(b, found, weight);
    Value total = arith::MulFOp::create(
        b, applyTerms(b, weight.isNegated ? arith::NegFOp::create(b, scale) : scale, ofRow), mean);
    return spareEmptyRows(b, total, sum, all);
  }

  SmallVector<MapOp> kernels;
};

} // namespace

SmallVector<MapOp> shareStatistics(ArrayRef<MapOp> readers, bool keepsMaxima) {
  Sharer sharer;
  SmallVector<MapOp> rest;
  for (MapOp map : readers)
    if (attendIn(map))
      sharer.add(map);
    else
      rest.push_back(map);
  // The first two may make attentions, which the others then use.
  llvm::erase_if(rest, [&](MapOp map) { return sharer.shareDot(map); });
  llvm::erase_if(rest, [&](MapOp map) { return sharer.shareSumOfDots(map); });
  llvm::erase_if(rest, [&](MapOp map) { return !keepsMaxima && sharer.shareMaximum(map); });
  llvm::erase_if(rest, [&](MapOp map) { return sharer.shareSum(map); });
  return rest;
}

} // namespace heddle::fused
