#include "compiler/tensor/Passes.h"
#include "compiler/tensor/analysis/Strategy.h"
#include "compiler/tensor/transforms/Inline.h"

namespace heddle::fused {
#define GEN_PASS_DEF_SPLITREDUCTIONS
#include "compiler/tensor/Passes.h.inc"

namespace {

void split(MapOp map, Strategy strategy) {
  // The parts are whole tiles, and none is empty, so none needs a first total.
  ImplicitLocOpBuilder b(map.getLoc(), map);
  auto constant = [&](int64_t n) -> Value { return arith::ConstantIndexOp::create(b, n); };
  auto reduce = cast<ReduceOp>(reductionsIn(map.getBody())[0]);
  Algebra algebra;
  Index known = algebra.of(reduce.getExtent());
  Value whole = algebra.emit(b, known);
  Value tiles =
      b.createOrFold<arith::CeilDivSIOp>(whole, constant(strategy.splits * strategy.depth));
  Value length = b.createOrFold<arith::MulIOp>(b.createOrFold<arith::MaxSIOp>(tiles, constant(1)),
                                               constant(strategy.depth));
  SmallVector<Value> extents{b.createOrFold<arith::CeilDivSIOp>(whole, length)};
  llvm::append_range(extents, map.getExtents());
  auto shape = llvm::map_to_vector(extents, [](Value extent) {
    return getConstantIntValue(extent).value_or(ShapedType::kDynamic);
  });
  auto types = llvm::map_to_vector(reduce.getResultTypes(), [&](Type element) -> Type {
    return RankedTensorType::get(shape, element);
  });

  auto parts = MapOp::create(b, types, extents);
  b.setInsertionPointToStart(parts.getBody());
  IRMapping mapping;
  mapping.map(map.getBody()->getArguments(), parts.getBody()->getArguments().drop_front());
  for (Operation &op : llvm::make_range(map.getBody()->begin(), reduce->getIterator()))
    b.clone(op, mapping);
  Value start = arith::MulIOp::create(b, parts.getBody()->getArgument(0), length);
  Value left = arith::MinSIOp::create(b, length, arith::SubIOp::create(b, whole, start));
  auto part = cast<ReduceOp>(b.clone(*reduce, mapping));
  YieldOp::create(b, part.getResults());
  std::optional<int64_t> fixed = getConstantIntValue(length);
  part.getExtentMutable().assign(fixed && known.isMultipleOf(*fixed) ? length : left);
  part.getFirstsMutable().clear();
  b.setInsertionPointToStart(&part.getElements().front());
  Value step = part.getElements().getArgument(0);
  auto shifted = arith::AddIOp::create(b, start, step);
  step.replaceAllUsesExcept(shifted, shifted);
  tidy(parts);
  // A product that was too shallow to be one may no longer look so, and then needs a new strategy.
  strategy.splits = 1;
  if (Nest(parts).kind == Nest(map).kind)
    parts.setStrategyAttr(strategy.toAttribute(b.getContext()));

  reduce.getExtentMutable().assign(extents[0]);
  reduce.getElements().dropAllReferences();
  reduce.getElements().front().erase();
  SmallVector<Value> indices{startElements(b, reduce.getElements())};
  llvm::append_range(indices, map.getBody()->getArguments());
  YieldOp::create(b, llvm::map_to_vector(parts.getResults(), [&](Value tensor) -> Value {
                    return createLoad(b, tensor, indices, extents);
                  }));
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
