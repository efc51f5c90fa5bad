// Lets attention and its gradients skip the tiles that a mask hides.
#include "compiler/tensor/analysis/Masks.h"
#include "compiler/tensor/transforms/Attention.h"
#include "compiler/tensor/transforms/Inline.h"

namespace heddle::fused {

namespace {

/// A value in a loop as it is for given values of some others. What differs is made anew.
Value rebuild(Operation *loop, Value value, DenseMap<Value, Value> &given) {
  Operation *op = value.getDefiningOp();
  if (Value known = given.lookup(value))
    return known;
  if (!op || op->getParentOp() != loop || op->getNumRegions() || op->getNumResults() > 1)
    return value;
  auto operands =
      llvm::map_to_vector(op->getOperands(), [&](Value x) { return rebuild(loop, x, given); });
  if (llvm::equal(operands, op->getOperands()))
    return given[value] = value;
  // The sign of a zero score makes no difference.
  for (int side : {0, 1})
    if (isa<arith::AddFOp>(op) && matchPattern(operands[side], m_AnyZeroFloat()))
      return given[value] = operands[1 - side];
  OpBuilder b(op);
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  SmallVector<Value> folded;
  bool isFolded = succeeded(b.tryFold(copy, folded)) && !folded.empty();
  return given[value] = isFolded ? folded[0] : copy->getResult(0);
}

void limitAttention(Nest &nest, AttendOp attend) {
  OpOperand &score = attend.getElements().front().getTerminator()->getOpOperand(0);
  ImplicitLocOpBuilder b(attend.getLoc(), attend);
  DenseMap<Value, Value> given;
  FloatAttr rest;
  Index extent = nest.algebra.of(attend.getExtent());
  for (Bound &bound : findBounds(nest, attend)) {
    Assumption hidden(attend, bound.compare, !bound.outcome);
    auto own = dyn_cast_or_null<FloatAttr>(hidden.of(score.get()));
    if (!own || !(own.getValue().isFinite() || own.getValue().isNegInfinity()) ||
        (rest && own != rest) || !hidden.doubts.empty() || bound.period != extent ||
        given.contains(bound.compare))
      continue;
    rest = own;
    if (bound.mustBeSmall.empty())
      given[bound.compare] = arith::ConstantOp::create(b, b.getBoolAttr(bound.outcome));
    (bound.upper ? attend.getLimitsMutable() : attend.getFirstsMutable())
        .append(emitBound(b, nest.algebra, bound));
  }
  if (rest && rest.getValue().isFinite())
    attend.setRestAttr(b.getF64FloatAttr(rest.getValueAsDouble()));
  score.set(rebuild(attend, score.get(), given));
}

Value isAnyLarge(ImplicitLocOpBuilder &b, ArrayRef<Assumption::Doubt> doubts,
                 const IRMapping &mapping) {
  Value any;
  for (auto [rest, shift] : doubts) {
    Value exponent = arith::SubFOp::create(b, arith::ConstantOp::create(b, rest),
                                           mapping.lookupOrDefault(shift));
    Type wide = bytesOf(rest.getType()) < 4 ? b.getF32Type() : rest.getType();
    Value weight = math::ExpOp::create(b, convertFloat(b, exponent, wide));
    Value weighs =
        arith::CmpFOp::create(b, arith::CmpFPredicate::UNE, weight, createReal(b, wide, 0));
    any = any ? arith::OrIOp::create(b, any, weighs) : weighs;
  }
  return any;
}

/// Whether a finite score that is meant to hide a key has a weight after all, as it does in a row
/// that sees no key. If the rows are the steps of the sum, a map of its own finds that out.
Value findException(Nest &nest, ReduceOp sum, ArrayRef<Assumption::Doubt> doubts) {
  ImplicitLocOpBuilder b(sum.getLoc(), sum);
  Variables variables = 0;
  for (const Assumption::Doubt &doubt : doubts)
    variables |= nest.dependence.of(doubt.shift);
  if (!(variables & ~parallelVariables))
    return isAnyLarge(b, doubts, {});

  SubMap flags(b, nest.map, b.getI32Type(),
               [&](Value index) { return nest.dependence.of(index) & variables; });
  SmallVector<Value> own(nest.map.getExtents().size(), createIndex(b, 0));
  for (Value index : flags.indices)
    own[cast<BlockArgument>(index).getArgNumber()] = flags.mapping.lookup(index);
  IRMapping mapping = cloneInto(b, nest.map.getRegion(), own);
  Value none = arith::ConstantOp::create(b, b.getBoolAttr(false));
  Value steps = mapping.lookupOrDefault(sum.getExtent());
  Value any = reduceWith<arith::OrIOp>(b, steps, none, [&](Value step) {
    mapping.map(stepOf(sum), step);
    for (Operation &op : sum.getElements().front().without_terminator())
      b.clone(op, mapping);
    return isAnyLarge(b, doubts, mapping);
  });
  YieldOp::create(b, arith::ExtUIOp::create(b, b.getI32Type(), any).getResult());
  tidy(flags.map);
  b.setInsertionPoint(sum);
  // An estimate does not run that map. Testing for exactly one makes stale memory the usual case.
  Value one = arith::ConstantIntOp::create(b, 1, /*width=*/32);
  return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, flags.load(b), one);
}

bool isNeutral(ReduceOp reduce, unsigned result, Attribute element) {
  Operation *op = element ? combiningOp(reduce, result) : nullptr;
  return op && (isa<arith::AddFOp>(op) ? matchPattern(element, m_AnyZeroFloat())
                                       : arith::getNeutralElement(op) == element);
}

void limitReduction(Nest &nest, ReduceOp reduce) {
  SmallVector<std::pair<Bound, Value>> found;
  for (Bound &bound : findBounds(nest, reduce)) {
    Assumption hidden(reduce, bound.compare, !bound.outcome);
    auto isCheap = [&](const Assumption::Doubt &doubt) {
      return !isInside(reduce, doubt.shift) ||
             (!holdsReduction(reduce, doubt.shift) &&
              !(nest.dependence.of(doubt.shift) & (nest.rows | nest.columns)));
    };
    if (llvm::all_of(
            llvm::enumerate(yielded(reduce.getElements())),
            [&](auto each) { return isNeutral(reduce, each.index(), hidden.of(each.value())); }) &&
        llvm::all_of(hidden.doubts, isCheap) &&
        (found.empty() ||
         (found.back().first.compare != bound.compare && found[0].first.period == bound.period)))
      found.emplace_back(bound, hidden.doubts.empty() ? Value()
                                                      : findException(nest, reduce, hidden.doubts));
  }
  for (auto &[bound, unless] : found) {
    ImplicitLocOpBuilder b(reduce.getLoc(), reduce);
    Value period = nest.algebra.emit(b, bound.period), place = emitBound(b, nest.algebra, bound);
    auto uses = llvm::to_vector(llvm::make_pointer_range(bound.compare->getUses()));
    b.setInsertionPointAfter(bound.compare);
    auto as = [&](Value x) -> Value {
      return bound.outcome
                 ? x
                 : arith::XOrIOp::create(b, x, arith::ConstantOp::create(b, b.getBoolAttr(true)));
    };
    Value holds =
        BoundOp::create(b, b.getI1Type(), stepOf(reduce), period, place, unless, bound.upper);
    if (!bound.mustBeSmall.empty())
      holds = arith::AndIOp::create(b, holds, as(bound.compare));
    holds = as(holds);
    for (OpOperand *use : uses)
      use->set(holds);
  }
}

} // namespace

void limitKeys(MapOp map) {
  Nest nest(map);
  if (nest.kind != Kind::Attention)
    return;
  if (auto attend = dyn_cast<AttendOp>(nest.reductions[0]))
    limitAttention(nest, attend);
  else
    limitReduction(nest, cast<ReduceOp>(nest.reductions[0]));
}

} // namespace heddle::fused
