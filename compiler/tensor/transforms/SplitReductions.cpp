#include "compiler/tensor/Passes.h"
#include "compiler/tensor/analysis/Strategy.h"
#include "compiler/tensor/analysis/Uses.h"
#include "compiler/tensor/transforms/Attention.h"
#include "compiler/tensor/transforms/Inline.h"

namespace heddle::fused {
#define GEN_PASS_DEF_SPLITREDUCTIONS
#include "compiler/tensor/Passes.h.inc"

namespace {

/// A map with one more index, the first, and with what a sweep needs of another's body.
MapOp startParts(ImplicitLocOpBuilder &b, Operation *sweep, TypeRange types, Value count,
                 IRMapping &mapping, ArrayRef<SmallVector<int64_t>> layouts = {}) {
  auto map = cast<MapOp>(sweep->getParentOp());
  SmallVector<Value> extents{count};
  llvm::append_range(extents, map.getExtents());
  MapOp parts = createMap(b, types, extents, layouts);
  mapping.map(map.getBody()->getArguments(), parts.getBody()->getArguments().drop_front());
  for (Operation &op : llvm::make_range(map.getBody()->begin(), sweep->getIterator()))
    b.clone(op, mapping);
  return parts;
}

Value loadPart(ImplicitLocOpBuilder &b, MapOp parts, unsigned result, Value part, MapOp map) {
  SmallVector<Value> indices{part};
  llvm::append_range(indices, map.getBody()->getArguments());
  return loadResult(b, parts, result, indices);
}

/// The keys outside an attention's bounds: how many there are, and the sum of their values. That
/// takes a sweep of its own, in the rare rows whose `weight` for them is not zero.
struct Hidden {
  Hidden(ImplicitLocOpBuilder &b, AttendOp attend) : b(b), attend(attend) {
    first = createIndex(b, 0);
    limit = attend.getExtent();
    for (Value bound : attend.getFirsts())
      first = arith::MaxSIOp::create(b, first, bound);
    for (Value bound : attend.getLimits())
      limit = arith::MinSIOp::create(b, limit, bound);
    limit = arith::MaxSIOp::create(b, limit, first);
    Value number =
        arith::SubIOp::create(b, attend.getExtent(), arith::SubIOp::create(b, limit, first));
    count = arith::SIToFPOp::create(b, attend.getMean().getType(),
                                    arith::IndexCastOp::create(b, b.getI64Type(), number));
  }

  Value sum(Value weight) {
    Value zero = createReal(b, weight.getType(), 0), none = createIndex(b, 0);
    Value weighs = arith::CmpFOp::create(b, arith::CmpFPredicate::ONE, weight, zero);
    Value end = arith::SelectOp::create(b, weighs, attend.getExtent(), none);
    auto loop = scf::ForOp::create(b, none, end, createIndex(b, 1), zero);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(loop.getBody());
    Value key = loop.getInductionVar();
    SmallVector<Value> elements = cloneBody(b, attend.getElements(), key);
    Value value = convertFloat(b, elements[1], weight.getType());
    if (elements.size() > 2)
      value = arith::MulFOp::create(b, value, elements[2]);
    Value isSeen =
        isBelow(b, arith::SubIOp::create(b, key, first), arith::SubIOp::create(b, limit, first));
    value = arith::SelectOp::create(b, isSeen, zero, value);
    scf::YieldOp::create(b, arith::AddFOp::create(b, loop.getRegionIterArg(0), value).getResult());
    return loop.getResult(0);
  }

  ImplicitLocOpBuilder &b;
  AttendOp attend;
  Value first, limit, count;
};

/// Each part has its own mean and statistics, and the map then weighs the parts as it would keys.
MapOp splitAttention(ImplicitLocOpBuilder &b, Nest &nest, const Strategy &strategy) {
  using arith::AddFOp, arith::MulFOp, arith::SelectOp;
  auto attend = cast<AttendOp>(nest.reductions[0]);
  Type type = attend.getMean().getType();
  SmallVector<int64_t> all{0}, ofRows{0};
  for (int64_t dim = 0; dim < std::ssize(nest.map.getExtents()); ++dim) {
    all.push_back(dim + 1);
    if (!(nest.columns >> dim & 1))
      ofRows.push_back(dim + 1);
  }
  IRMapping mapping;
  Value count = createIndex(b, strategy.splits);
  MapOp parts = startParts(b, attend, {type, type, type}, count, mapping, {all, ofRows, ofRows});
  AttendOp part = withStatistics(cast<AttendOp>(b.clone(*attend, mapping)));
  part.getPartMutable().assign(parts.getBody()->getArgument(0));
  part.setParts(strategy.splits);
  part.removeRestAttr();
  YieldOp::create(b, part.getResults());

  b.setInsertionPoint(attend);
  Value zero = createReal(b, type, 0), lowest = createReal(b, type, -INFINITY), rest = lowest;

  auto own = [&](unsigned result, Value step) {
    return loadPart(b, parts, result, step, nest.map);
  };
  std::optional<Hidden> hidden;
  if (attend.getRest()) {
    rest = createReal(b, type, attend.getRest()->convertToDouble());
    rest = SelectOp::create(b, isZero(b, hidden.emplace(b, attend).count), lowest, rest);
  }
  Value top = reduceWith<arith::MaximumFOp>(b, count, rest, [&](Value p) { return own(1, p); });
  // What has no weight adds nothing, though its mean is NaN.
  auto weigh = [&](Value score, Value number, Value mean = {}) -> Value {
    Value weight = math::ExpOp::create(b, arith::SubFOp::create(b, score, top));
    weight = MulFOp::create(b, weight, number);
    return zeroIfEmpty(b, mean ? MulFOp::create(b, weight, mean) : weight, number);
  };
  Value total = reduceWith<AddFOp>(b, count, hidden ? weigh(rest, hidden->count) : zero,
                                   [&](Value p) { return weigh(own(1, p), own(2, p)); });
  Value sum = reduceWith<AddFOp>(b, count, zero,
                                 [&](Value p) { return weigh(own(1, p), own(2, p), own(0, p)); });
  if (hidden) {
    Value weight = weigh(rest, zeroIfEmpty(b, createReal(b, type, 1), hidden->count));
    sum = AddFOp::create(b, sum, MulFOp::create(b, weight, hidden->sum(weight)));
  }
  SmallVector<Value> results{arith::DivFOp::create(b, sum, total), top, total};
  attend.replaceAllUsesWith(ArrayRef(results).take_front(attend.getNumResults()));
  return parts;
}

MapOp splitReduction(ImplicitLocOpBuilder &b, Nest &nest, const Strategy &strategy) {
  // The parts are whole tiles, and none is empty, so none needs a first total.
  auto constant = [&](int64_t n) { return createIndex(b, n); };
  auto reduce = cast<ReduceOp>(nest.reductions[0]);
  Algebra algebra;
  Index known = algebra.of(reduce.getExtent());
  Value whole = algebra.emit(b, known);
  Value tiles =
      b.createOrFold<arith::CeilDivSIOp>(whole, constant(strategy.splits * strategy.depth));
  Value length = b.createOrFold<arith::MulIOp>(b.createOrFold<arith::MaxSIOp>(tiles, constant(1)),
                                               constant(strategy.depth));
  Value count = b.createOrFold<arith::CeilDivSIOp>(whole, length);

  IRMapping mapping;
  MapOp parts = startParts(b, reduce, reduce.getResultTypes(), count, mapping);
  Value start = arith::MulIOp::create(b, parts.getBody()->getArgument(0), length);
  Value left = arith::MinSIOp::create(b, length, arith::SubIOp::create(b, whole, start));
  auto part = cast<ReduceOp>(b.clone(*reduce, mapping));
  YieldOp::create(b, part.getResults());
  std::optional<int64_t> fixed = getConstantIntValue(length);
  part.getExtentMutable().assign(fixed && known.isMultipleOf(*fixed) ? length : left);
  part.getFirstsMutable().clear();
  b.setInsertionPointToStart(&part.getElements().front());
  Value step = stepOf(part);
  auto shifted = arith::AddIOp::create(b, start, step);
  step.replaceAllUsesExcept(shifted, shifted);

  reduce.getExtentMutable().assign(count);
  reduce.getElements().dropAllReferences();
  reduce.getElements().front().erase();
  Value index = startElements(b, reduce.getElements());
  YieldOp::create(b, llvm::map_to_vector(llvm::seq(reduce.getNumResults()), [&](unsigned result) {
                    return loadPart(b, parts, result, index, nest.map);
                  }));
  return parts;
}

void split(MapOp map, Strategy strategy) {
  // The parts of the maps that share a launch share one too.
  SmallVector<MapOp> members = launchOf(map);
  MapOp *place = llvm::find(members, map);
  ImplicitLocOpBuilder b(map.getLoc(), members[0]);
  Nest nest(map);
  MapOp parts = isa<AttendOp>(nest.reductions[0]) ? splitAttention(b, nest, strategy)
                                                  : splitReduction(b, nest, strategy);
  parts.setJoins(place != members.begin() && !place[-1].getStrategy());
  tidy(parts);
  // A matmul that was too shallow to be one may no longer look so, and then needs a new strategy.
  strategy.splits = 1;
  parts.setStrategyAttr(strategy.toAttribute(b.getContext()));
  if (Nest(parts).kind != nest.kind)
    parts.removeStrategyAttr();
  map.removeStrategyAttr();
  tidy(map);
}

struct SplitReductions : impl::SplitReductionsBase<SplitReductions> {
  void runOnOperation() override {
    for (MapOp map : opsIn<MapOp>(getOperation()))
      if (Strategy strategy = strategyOf(map); strategy.splits > 1)
        split(map, strategy);
  }
};

} // namespace
} // namespace heddle::fused
