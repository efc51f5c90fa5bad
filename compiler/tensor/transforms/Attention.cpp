#include "compiler/tensor/transforms/Attention.h"

#include "compiler/tensor/transforms/Inline.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

namespace heddle::fused {

namespace {

Value withoutCasts(Value value) {
  Operation *op = value.getDefiningOp();
  return isa_and_nonnull<arith::ExtFOp, arith::TruncFOp>(op) ? withoutCasts(op->getOperand(0))
                                                             : value;
}

bool isInside(Operation *loop, Value value) {
  return loop->isAncestor(value.getParentBlock()->getParentOp());
}

/// Whether values in two loops of one extent are the same function of their indices.
class Comparison {
public:
  bool same(Value x, Value y) {
    if (x == y || equal.contains({x, y}))
      return true;
    Operation *p = x.getDefiningOp(), *q = y.getDefiningOp();
    if (!p || !q || p->getName() != q->getName() || x.getType() != y.getType() ||
        p->getAttrDictionary() != q->getAttrDictionary() ||
        cast<OpResult>(x).getResultNumber() != cast<OpResult>(y).getResultNumber() ||
        !p->getParentOfType<MapOp>() || !same(p->getOperands(), q->getOperands()))
      return false;
    for (auto [r, s] : llvm::zip(p->getRegions(), q->getRegions())) {
      pair(r, s);
      if (!same(yielded(r), yielded(s)))
        return false;
    }
    equal.insert({x, y});
    return true;
  }

  void pair(Region &r, Region &s) {
    for (auto [x, y] : llvm::zip(r.getArguments(), s.getArguments()))
      equal.insert({x, y});
  }

private:
  bool same(ValueRange xs, ValueRange ys) {
    return llvm::equal(xs, ys, [&](Value x, Value y) { return same(x, y); });
  }

  DenseSet<std::pair<Value, Value>> equal;
};

bool isSumFromZero(ReduceOp reduce) {
  return reduce && isa_and_nonnull<arith::AddFOp>(combiningOp(reduce)) &&
         matchPattern(reduce.getFirsts()[0], m_AnyZeroFloat());
}

/// The weights are made of elementwise maps, one sum per row, and a product per key. Their maximum
/// stays a load: any shift gives the same softmax, so it need not be understood.
bool isPartOfWeights(LoadOp load, MapOp map) {
  Operation *loop = load->getParentOp();
  if (loop != map && loop->getParentOp() != map)
    return false;
  auto source = load.getSource().getDefiningOp<MapOp>();
  if (!source)
    return load.getSource().getDefiningOp<array::ReshapeOp>() != nullptr;
  if (source.getInto() || !opsIn<scf::ForOp>(source).empty())
    return false;
  SmallVector<Operation *> reductions = reductionsIn(source.getBody());
  if (reductions.empty())
    return true;
  auto sum = dyn_cast<ReduceOp>(reductions[0]);
  return isSumFromZero(sum) && !load.getGuard() && source->getBlock() == map->getBlock() &&
         factorsOf(sum).has_value() == (loop != map);
}

void inlineWeights(MapOp map, Variables ofValues) {
  constexpr size_t maxRounds = 48, maxLoads = 32;
  for (size_t round = 0; round < maxRounds; ++round) {
    Dependence dependence;
    SmallVector<LoadOp> loads = llvm::filter_to_vector(opsIn<LoadOp>(map), [&](LoadOp load) {
      return !(dependence.of(load) & ofValues) && isPartOfWeights(load, map);
    });
    if (loads.empty() || loads.size() > maxLoads)
      return;
    llvm::for_each(loads, inlineLoad);
    tidy(map);
  }
}

/// Computes a score in the type of the sums, without its roundings to narrower ones.
class Widener {
public:
  Widener(ImplicitLocOpBuilder &b, Type type) : b(b), type(type) {}

  Value widen(Value value) {
    if (!isa<FloatType>(value.getType()))
      return value;
    if (Value known = widened.lookup(value))
      return known;
    Operation *op = value.getDefiningOp();
    Value wide;
    if (bytesOf(value.getType()) <= bytesOf(type) && op && op->getBlock() == b.getBlock()) {
      if (isa<arith::ExtFOp, arith::TruncFOp>(op))
        wide = widen(op->getOperand(0));
      else if (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp, arith::SelectOp>(op))
        wide = b.create(op->getLoc(), op->getName().getIdentifier(),
                        llvm::map_to_vector(op->getOperands(), [&](Value v) { return widen(v); }),
                        type)
                   ->getResult(0);
    }
    return widened[value] = wide ? wide : convertScalarToDtype(b, b.getLoc(), value, type, false);
  }

private:
  ImplicitLocOpBuilder &b;
  Type type;
  DenseMap<Value, Value> widened;
};

/// The division by the weights' sum: of each weight, or else of the product.
arith::DivFOp findNormalisation(ReduceOp product, Value weight) {
  if (auto division = withoutCasts(weight).getDefiningOp<arith::DivFOp>())
    return division;
  for (arith::DivFOp division : product->getBlock()->getOps<arith::DivFOp>())
    if (withoutCasts(division.getLhs()) == product.getResult(0))
      return division;
  return {};
}

bool formAttend(MapOp map, Variables ofValues) {
  Dependence dependence;
  auto products = llvm::filter_to_vector(map.getOps<ReduceOp>(), [&](ReduceOp reduce) {
    return dependence.of(reduce.getOperation()) & ofValues;
  });
  if (products.size() != 1 || !isSumFromZero(products[0]) || !factorsOf(products[0]))
    return false;
  ReduceOp product = products[0];
  auto [weight, value] = *factorsOf(product);
  if (dependence.of(weight) & ofValues)
    std::swap(weight, value);
  arith::DivFOp division = findNormalisation(product, weight);
  if (!division)
    return false;
  bool dividesEach = product->isAncestor(division);
  auto power = withoutCasts(dividesEach ? division.getLhs() : weight).getDefiningOp<math::ExpOp>();
  auto sum = withoutCasts(division.getRhs()).getDefiningOp<ReduceOp>();
  if (!power || !isSumFromZero(sum) || sum.getExtent() != product.getExtent())
    return false;
  Comparison comparison;
  comparison.pair(product.getElements(), sum.getElements());
  if (!comparison.same(power, withoutCasts(yielded(sum.getElements())[0])))
    return false;
  Value score = power.getOperand();
  if (auto shift = withoutCasts(score).getDefiningOp<arith::SubFOp>();
      shift && !isInside(product, shift.getRhs()))
    score = shift.getLhs();

  Value result = dividesEach ? product.getResult(0) : division.getResult();
  Type type = product.getType(0);
  ImplicitLocOpBuilder b(product.getLoc(), product);
  auto attend = AttendOp::create(b, type, product.getExtent(), Value());
  result.replaceAllUsesWith(convertScalarToDtype(b, b.getLoc(), attend, result.getType(), false));
  IRMapping mapping;
  product.getElements().cloneInto(&attend.getElements(), mapping);
  Operation *yield = attend.getElements().front().getTerminator();
  b.setInsertionPoint(yield);
  bool roundsWeights = weight.getType() == value.getType() && bytesOf(value.getType()) > 1;
  value = mapping.lookupOrDefault(value);
  yield->setOperands(
      {Widener(b, type).widen(mapping.lookupOrDefault(score)),
       roundsWeights ? value : convertScalarToDtype(b, b.getLoc(), value, type, false)});
  tidy(map);

  Nest nest(map);
  SmallVector<ReduceOp> inner = opsIn<ReduceOp>(attend);
  return nest.reductions.size() == 1 && nest.rows && nest.columns && !inner.empty() &&
         llvm::all_of(inner, [&](ReduceOp reduce) { return nest.queryAndKeyOf(reduce); });
}

/// An integer that a program has made of indices, as masks are.
std::optional<Index> asIndex(Algebra &algebra, Value value) {
  Operation *op = value.getDefiningOp();
  if (value.getType().isIndex() || getConstantIntValue(value))
    return algebra.of(value);
  if (value.getType().getIntOrFloatBitWidth() < 32)
    return std::nullopt;
  if (isa_and_nonnull<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp>(op))
    return asIndex(algebra, op->getOperand(0));
  if (!isa_and_nonnull<arith::AddIOp, arith::SubIOp>(op))
    return std::nullopt;
  auto x = asIndex(algebra, op->getOperand(0)), y = asIndex(algebra, op->getOperand(1));
  if (!x || !y)
    return std::nullopt;
  return isa<arith::AddIOp>(op) ? *x + *y : *x - *y;
}

/// The limit, if a comparison has the given outcome just for the keys below a row plus a constant
/// of the launch.
std::optional<Index> findLimit(Nest &nest, AttendOp attend, Value condition, bool outcome) {
  using enum arith::CmpIPredicate;
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare)
    return std::nullopt;
  auto predicate = outcome ? compare.getPredicate() : invertPredicate(compare.getPredicate());
  auto x = asIndex(nest.algebra, compare.getLhs()), y = asIndex(nest.algebra, compare.getRhs());
  if (!x || !y || !llvm::is_contained({slt, sle, sgt, sge}, predicate))
    return std::nullopt;
  Index limit = (predicate == sgt || predicate == sge ? *x - *y : *y - *x) +
                (predicate == sge || predicate == sle ? 1 : 0) +
                nest.algebra.of(attend.getElements().getArgument(0));
  for (BlockArgument row : nest.map.getBody()->getArguments())
    if (auto offset = nest.algebra.boundsOf(limit - nest.algebra.of(row));
        (nest.rows >> row.getArgNumber() & 1) && offset && offset->least == offset->most)
      return limit;
  return std::nullopt;
}

} // namespace

void tryAttention(MapOp map, Variables ofValues) {
  OpBuilder b(map);
  auto copy = cast<MapOp>(b.clone(*map));
  inlineWeights(copy, ofValues);
  if (formAttend(copy, ofValues))
    map.getRegion().takeBody(copy.getRegion());
  copy.erase();
}

void limitKeys(AttendOp attend) {
  Nest nest(attend->getParentOfType<MapOp>());
  OpOperand &score = attend.getElements().front().getTerminator()->getOpOperand(0);
  // A mask either picks the score or is added to it.
  auto select = score.get().getDefiningOp<arith::SelectOp>();
  Value bare;
  if (auto sum = score.get().getDefiningOp<arith::AddFOp>())
    for (int side : {0, 1})
      if (auto mask = withoutCasts(sum.getOperand(side)).getDefiningOp<arith::SelectOp>())
        std::tie(select, bare) = std::pair(mask, sum.getOperand(1 - side));
  if (!select)
    return;
  for (bool outcome : {true, false}) {
    Value kept = select.getOperand(outcome ? 1 : 2);
    APFloat hidden(0.0);
    if (!matchPattern(select.getOperand(outcome ? 2 : 1), m_ConstantFloat(&hidden)) ||
        (bare && !matchPattern(kept, m_AnyZeroFloat())))
      continue;
    std::optional<Index> limit = findLimit(nest, attend, select.getCondition(), outcome);
    // A finite stand-in for minus infinity weighs nothing only beside a real score.
    if (!limit || !(hidden.convertToDouble() < -1e30) ||
        (hidden.isFinite() && !nest.algebra.isAtMost(1, *limit)))
      continue;
    ImplicitLocOpBuilder b(attend.getLoc(), attend);
    attend.getLimitMutable().assign(nest.algebra.emit(b, *limit));
    return score.set(bare ? bare : kept);
  }
}

} // namespace heddle::fused
