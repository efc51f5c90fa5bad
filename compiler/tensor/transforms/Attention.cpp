#include "compiler/tensor/transforms/Attention.h"

#include "compiler/tensor/analysis/Comparison.h"
#include "compiler/tensor/transforms/Inline.h"

namespace heddle::fused {

using Term = Weight::Term;

bool isSumFromZero(ReduceOp reduce) {
  return reduce && isa_and_nonnull<arith::AddFOp>(combiningOp(reduce)) &&
         matchPattern(reduce.getFirsts()[0], m_AnyZeroFloat());
}

namespace {

bool isAll(ReduceOp reduce) {
  return reduce && isa_and_nonnull<arith::AndIOp>(combiningOp(reduce)) &&
         reduce.getType(0).isInteger(1) && matchPattern(reduce.getFirsts()[0], m_One());
}

/// The weights are made of elementwise maps, sums over a row, and dots for each key. Their
/// maximum stays a load: any shift gives the same softmax, so it need not be understood.
bool isPartOfWeights(LoadOp load, MapOp map) {
  Operation *loop = load->getParentOp();
  if (loop != map && loop->getParentOp() != map)
    return false;
  auto source = load.getSource().getDefiningOp<MapOp>();
  if (!source)
    return plainReshapeOf(load.getSource());
  if (isElementwise(source))
    return true;
  ReduceOp sum = onlyReduce(reductionsIn(source));
  if (!sum || load.getGuard() || source->getBlock() != map->getBlock())
    return false;
  if (loop == map)
    return isAll(sum) || (isSumFromZero(sum) && !dotOperandsOf(sum));
  return isSumFromZero(sum) && dotOperandsOf(sum) && opsIn<ReduceOp>(sum).empty();
}

/// The division of the dot by the sum of its weights, if the program divides last.
arith::DivFOp findLastDivision(ReduceOp dot, Weight &weight) {
  for (arith::DivFOp division : dot->getBlock()->getOps<arith::DivFOp>())
    if (withoutCasts(division.getLhs()) == dot.getResult(0)) {
      for (Value value : division.getOperands())
        for (Value bare = withoutCasts(value);; value = value.getDefiningOp()->getOperand(0))
          if (weight.types.push_back(value.getType()); value == bare)
            break;
      return division;
    }
  return {};
}

/// Whether the term says that not every score of the row is minus infinity, as PyTorch's does.
bool isRowVisible(const Term &term, ReduceOp dot, Value score) {
  auto all = term.value.getDefiningOp<ReduceOp>();
  if (term.role != Term::Unless || !isAll(all) || all.getExtent() != dot.getExtent())
    return false;
  auto compare = yielded(all.getElements())[0].getDefiningOp<arith::CmpFOp>();
  Comparison comparison;
  comparison.pair(dot.getElements(), all.getElements());
  return compare && compare.getPredicate() == arith::CmpFPredicate::OEQ &&
         matchPattern(compare.getRhs(), m_NegInfFloat()) &&
         comparison.same(score, compare.getLhs());
}

bool formAttend(MapOp map, Variables ofValues) {
  Dependence dependence;
  auto dots = llvm::filter_to_vector(map.getOps<ReduceOp>(), [&](ReduceOp reduce) {
    return dependence.of(reduce.getOperation()) & ofValues;
  });
  if (dots.size() != 1 || !isSumFromZero(dots[0]) || !dotOperandsOf(dots[0]))
    return false;
  ReduceOp dot = dots[0];
  auto [operand, value] = *dotOperandsOf(dot);
  if (dependence.of(operand) & ofValues)
    std::swap(operand, value);
  std::optional<Weight> weight = Weight::of(dot, operand);
  if (!weight || weight->isNegated)
    return false;

  SmallVector<Term> all = weight->terms, masks;
  SmallVector<Term> sums = weight->take([&](const Term &term) {
    return term.role == Term::Over && term.value.getDefiningOp<ReduceOp>();
  });
  Value result = dot.getResult(0);
  if (arith::DivFOp division = sums.empty() ? findLastDivision(dot, *weight) : nullptr) {
    sums.push_back({Term::Over, withoutCasts(division.getRhs())});
    result = division;
  }
  auto sum = sums.size() == 1 ? sums[0].value.getDefiningOp<ReduceOp>() : nullptr;
  if (!isSumFromZero(sum) || sum.getExtent() != dot.getExtent())
    return false;
  std::optional<Weight> summed = Weight::of(sum, yielded(sum.getElements())[0]);
  Comparison comparison;
  comparison.pair(dot.getElements(), sum.getElements());
  if (!summed || summed->isNegated || !comparison.same(weight->power, summed->power))
    return false;
  // A key that is left out of both sums might as well score minus infinity.
  for (const Term &term : summed->terms) {
    size_t before = masks.size();
    masks.append(weight->take([&](const Term &own) {
      return term.isCondition() && own.role == term.role && comparison.same(own.value, term.value);
    }));
    if (masks.size() == before)
      return false;
  }
  bool spareHiddenRows =
      !weight->take([&](const Term &term) { return isRowVisible(term, dot, weight->score); })
           .empty();
  if (llvm::any_of(llvm::concat<Term>(weight->terms, masks),
                   [&](const Term &term) { return holdsReduction(map, term.value); }))
    return false;

  // The online softmax works in the accumulator's type, and rounds each weight to the values'.
  // It cannot stand for a softmax that rounds to any other.
  Type type = dot.getType(0);
  bool roundsWeights = operand.getType() == value.getType() && bytesOf(value.getType()) > 1;
  Type narrow = roundsWeights ? value.getType() : type;
  if (!weight->roundsOnlyTo(type, narrow) || !summed->roundsOnlyTo(type, narrow))
    return false;

  ImplicitLocOpBuilder b(dot.getLoc(), dot.getElements().front().getTerminator());
  for (const Term &mask : masks) {
    std::array arms = {weight->score, createReal(b, weight->score.getType(), -INFINITY)};
    weight->score = arith::SelectOp::create(b, mask.value, arms[mask.role == Term::Unless],
                                            arms[mask.role == Term::If]);
  }
  AttendOp attend = createAttend(dot, *weight, convertFloat(b, value, narrow));
  attend = spareHiddenRows ? withStatistics(attend) : attend;
  b.setInsertionPoint(dot);
  Value mean = attend.getMean();
  if (spareHiddenRows)
    mean = zeroIfEmpty(b, mean, attend.getStatistics()[1]);
  if (result == dot.getResult(0))
    mean = spareEmptyRows(b, mean, dot, all);
  result.replaceAllUsesWith(convertFloat(b, mean, result.getType()));
  tidy(map);

  Nest nest(map);
  if (reductionsIn(map).size() != 1 || !isa<AttendOp>(nest.reductions[0]))
    return false;
  SmallVector<ReduceOp> inner = opsIn<ReduceOp>(nest.reductions[0]);
  return nest.columns && !inner.empty() &&
         llvm::all_of(inner, [&](ReduceOp reduce) { return nest.queryAndKeyOf(reduce); });
}

} // namespace

AttendOp createAttend(ReduceOp sum, const Weight &weight, Value value) {
  ImplicitLocOpBuilder b(sum.getLoc(), sum.getElements().front().getTerminator());
  Type type = sum.getType(0);
  SmallVector<Value> elements{convertFloat(b, weight.score, type), value};
  if (!weight.terms.empty())
    elements.push_back(applyTerms(b, createReal(b, type, 1), weight.terms));
  b.setInsertionPoint(sum);
  auto attend = AttendOp::create(b, type, TypeRange(), sum.getExtent(), ValueRange(), ValueRange(),
                                 Value(), FloatAttr());
  if (Operation *term = yielded(sum.getElements())[0].getDefiningOp())
    array::setPrecision(attend, array::precisionOf(term));
  IRMapping mapping;
  sum.getElements().cloneInto(&attend.getElements(), mapping);
  attend.getElements().front().getTerminator()->setOperands(
      llvm::map_to_vector(elements, [&](Value x) { return mapping.lookupOrDefault(x); }));
  return attend;
}

Value zeroIfEmpty(ImplicitLocOpBuilder &b, Value x, Value total) {
  return arith::SelectOp::create(b, isZero(b, total), createReal(b, x.getType(), 0), x);
}

AttendOp withStatistics(AttendOp attend) {
  if (!attend.getStatistics().empty())
    return attend;
  ImplicitLocOpBuilder b(attend.getLoc(), attend);
  auto full = AttendOp::create(b, SmallVector<Type>(3, attend.getMean().getType()),
                               attend->getOperands(), attend->getAttrDictionary().getValue());
  full.getElements().takeBody(attend.getElements());
  tile::replaceOp(attend, full.getMean());
  return full;
}

void inlineWeights(MapOp map, Variables ofValues, const SetVector<Operation *> *scores) {
  inlineAll(map, [&](LoadOp load, Dependence &dependence) {
    // A random key, or a position, may come from a long computation of its own.
    Variables variables = dependence.of(load);
    bool isCount = !variables && load.getType().isInteger() && !load.getType().isInteger(1);
    auto source = load.getSource().getDefiningOp<MapOp>();
    bool isOther = scores && source && !isElementwise(source) && !scores->contains(source);
    return !(variables & ofValues) && !isCount && !isOther && isPartOfWeights(load, map);
  });
}

void tryAttention(MapOp map, Variables ofValues) {
  OwningOpRef<MapOp> copy = cast<MapOp>(OpBuilder(map).clone(*map));
  inlineWeights(*copy, ofValues);
  if (formAttend(*copy, ofValues))
    map.getRegion().takeBody(copy->getRegion());
}

/// An index whose quotient by a constant is all that the keys and the values see of it.
static std::optional<std::pair<unsigned, int64_t>> findSharedHeads(Nest &nest) {
  Operation *attend = nest.reductions[0];
  Variables key = nest.dependence.of(stepOf(attend));
  for (LoadOp load : opsIn<LoadOp>(attend))
    for (unsigned id : nest.algebra.atomsIn(nest.algebra.positionOf(load)))
      for (BlockArgument index : nest.map.getBody()->getArguments()) {
        Algebra::Atom atom = nest.algebra.atom(id);
        std::optional<int64_t> group = atom.divisor.constant();
        if (atom.kind == Algebra::Atom::Quotient && group && nest.dependence.of(load) & key &&
            atom.dividend == nest.algebra.of(index) && nest.dependence.of(index) & nest.batch &&
            nest.countOf(nest.dependence.of(index)).constant().value_or(1) % *group == 0)
          return std::pair(index.getArgNumber(), *group);
      }
  return std::nullopt;
}

void groupHeads(MapOp map) {
  Nest nest(map);
  if (map.getInto() || map->getNumResults() > 1 || map.getOps<AttendOp>().empty() ||
      nest.countOf(nest.rows).constant().value_or(Nest::manyQueries) >= Nest::manyQueries)
    return;
  if (auto shared = findSharedHeads(nest))
    splitDimension(map, shared->first, shared->second);
}

void scaleAfterDots(MapOp map) {
  bool hasChanged = false;
  for (ReduceOp dot : opsIn<ReduceOp>(map)) {
    if (!isSweep(dot->getParentOp()) || !isSumFromZero(dot) || !dotOperandsOf(dot))
      continue;
    Operation *term = yielded(dot.getElements())[0].getDefiningOp();
    SmallVector<Value, 2> bare, scales;
    for (Value operand : term->getOperands()) {
      auto scaled = operand.getDefiningOp<arith::MulFOp>();
      Value constant = scaled ? scaled.getRhs() : operand;
      if (auto rounded = constant.getDefiningOp<arith::TruncFOp>())
        constant = rounded.getIn();
      APFloat scale(0.0);
      // The dot without its scale must not overflow where the program's would not.
      if (scaled && matchPattern(constant, m_ConstantFloat(&scale)) &&
          std::abs(std::log2(scale.convertToDouble())) < 16) {
        scales.push_back(scaled.getRhs());
        operand = scaled.getLhs();
      }
      bare.push_back(operand);
    }
    if (scales.empty() || precisionOfDot(dot) == array::Precision::Highest ||
        !llvm::all_of(bare, [](Value x) { return bytesOf(withoutExtensions(x).getType()) == 2; }))
      continue;
    term->setOperands(bare);
    ImplicitLocOpBuilder b(dot.getLoc(), dot->getNextNode());
    Value scale =
        scales.size() > 1 ? b.createOrFold<arith::MulFOp>(scales[0], scales[1]) : scales[0];
    auto scaled = arith::MulFOp::create(b, dot.getResult(0), scale);
    dot.getResult(0).replaceAllUsesExcept(scaled, scaled);
    hasChanged = true;
  }
  if (hasChanged)
    tidy(map);
}

} // namespace heddle::fused
