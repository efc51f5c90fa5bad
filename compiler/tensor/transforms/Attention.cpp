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

/// The types that a value has had since before its casts.
SmallVector<Type> typesOf(Value value) {
  SmallVector<Type> types{value.getType()};
  for (Value source = withoutCasts(value); value != source; types.push_back(value.getType()))
    value = value.getDefiningOp()->getOperand(0);
  return types;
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

  // The online softmax works in the type of the sums, and rounds each weight to that of the values.
  // It cannot stand for a softmax that rounds to any other.
  Type type = product.getType(0);
  bool roundsWeights = weight.getType() == value.getType() && bytesOf(value.getType()) > 1;
  for (Value step : {weight, division.getLhs(), division.getRhs(), yielded(sum.getElements())[0]})
    for (Type each : typesOf(step))
      if (each != type && !(roundsWeights && each == value.getType()))
        return false;
  Value score = power.getOperand();
  if (auto wide = score.getDefiningOp<arith::ExtFOp>();
      wide && wide.getIn().getType() == value.getType())
    score = wide.getIn();
  if (auto shift = score.getDefiningOp<arith::SubFOp>();
      shift && !isInside(product, shift.getRhs()))
    score = shift.getLhs();

  Value result = dividesEach ? product.getResult(0) : division.getResult();
  ImplicitLocOpBuilder b(product.getLoc(), product);
  auto attend = AttendOp::create(b, type, product.getExtent(), Value(), FloatAttr());
  array::setPrecision(attend,
                      array::precisionOf(yielded(product.getElements())[0].getDefiningOp()));
  result.replaceAllUsesWith(convertScalarToDtype(b, b.getLoc(), attend, result.getType(), false));
  IRMapping mapping;
  product.getElements().cloneInto(&attend.getElements(), mapping);
  Operation *yield = attend.getElements().front().getTerminator();
  b.setInsertionPoint(yield);
  auto widened = [&](Value x) { return convertScalarToDtype(b, b.getLoc(), x, type, false); };
  value = mapping.lookupOrDefault(value);
  yield->setOperands(
      {widened(mapping.lookupOrDefault(score)), roundsWeights ? value : widened(value)});
  tidy(map);

  Nest nest(map);
  SmallVector<ReduceOp> inner = opsIn<ReduceOp>(attend);
  return nest.reductions.size() == 1 && nest.rows && nest.columns && !inner.empty() &&
         llvm::all_of(inner, [&](ReduceOp reduce) { return nest.queryAndKeyOf(reduce); });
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

} // namespace heddle::fused
