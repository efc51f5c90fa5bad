#include "compiler/tensor/transforms/Inline.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/RegionUtils.h"

namespace heddle::fused {

namespace {

Value both(ImplicitLocOpBuilder &b, Value x, Value y) {
  return x && y ? arith::AndIOp::create(b, x, y) : (x ? x : y);
}

Value loadThroughReshape(LoadOp load, array::ReshapeOp reshape) {
  ImplicitLocOpBuilder b(load.getLoc(), reshape);
  SmallVector<Value> sizes = sizesOf(b, reshape.getSource()), indices;
  b.setInsertionPoint(load);
  Algebra algebra;
  SmallVector<Index> from = algebra.ofSizes(sizes);
  for (const Index &index : algebra.unflatten(algebra.positionOf(load), from))
    indices.push_back(algebra.emit(b, index));
  return createLoad(b, reshape.getSource(), indices, sizes, load.getGuard(), load.getFill());
}

Value computeElement(LoadOp load, MapOp source) {
  ImplicitLocOpBuilder b(load.getLoc(), load);
  Operation *before = load->getPrevNode();
  unsigned result = cast<OpResult>(load.getSource()).getResultNumber();
  Value element = cloneBody(b, source.getRegion(), load.getIndices())[result];
  if (!load.getGuard())
    return element;

  SmallVector<LoadOp> loads;
  for (Operation *op = load->getPrevNode(); op != before; op = op->getPrevNode())
    op->walk([&](LoadOp inner) { loads.push_back(inner); });
  auto direct = element.getDefiningOp<LoadOp>();
  if (direct && !direct.getGuard()) {
    if (load.getFill())
      direct.getFillMutable().assign(load.getFill());
  } else {
    Value fill = load.getFill();
    element = arith::SelectOp::create(
        b, load.getGuard(), element,
        fill ? fill : arith::ConstantOp::create(b, b.getZeroAttr(load.getType())));
  }
  for (LoadOp inner : loads)
    if (inner == element.getDefiningOp() || !inner.getIndices().empty()) {
      b.setInsertionPoint(inner);
      inner.getGuardMutable().assign(both(b, load.getGuard(), inner.getGuard()));
    }
  return element;
}

/// Null if it always holds.
Value simplifyGuard(ImplicitLocOpBuilder &b, Algebra &algebra, Value guard) {
  if (auto pair = guard.getDefiningOp<arith::AndIOp>()) {
    Value x = simplifyGuard(b, algebra, pair.getLhs());
    return both(b, x, simplifyGuard(b, algebra, pair.getRhs()));
  }
  auto compare = guard.getDefiningOp<arith::CmpIOp>();
  if (!compare || compare.getPredicate() != arith::CmpIPredicate::ult ||
      !compare.getLhs().getType().isIndex())
    return guard;
  Index index = algebra.of(compare.getLhs()), size = algebra.of(compare.getRhs());
  if (algebra.isWithin(index, size))
    return {};
  Value x = algebra.emit(b, index);
  return arith::CmpIOp::create(b, arith::CmpIPredicate::ult, x, algebra.emit(b, size));
}

void simplifyIndices(MapOp map) {
  Algebra algebra;
  ImplicitLocOpBuilder b(map.getLoc(), map.getContext());
  auto simplify = [&](OpOperand &index) {
    b.setLoc(index.getOwner()->getLoc());
    b.setInsertionPoint(index.getOwner());
    index.set(algebra.emit(b, algebra.of(index.get())));
  };
  map.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<ReduceOp, AttendOp, arith::IndexCastOp, arith::IndexCastUIOp>(op) &&
        op->getOperand(0).getType().isIndex())
      simplify(op->getOpOperand(0));
    auto load = dyn_cast<LoadOp>(op);
    if (!load)
      return;
    algebra.sizesOf(load);
    llvm::for_each(load.getIndicesMutable(), simplify);
    llvm::for_each(load.getSizesMutable(), simplify);
    if (!load.getGuard())
      return;
    b.setInsertionPoint(load);
    if (Value guard = simplifyGuard(b, algebra, load.getGuard()))
      return load.getGuardMutable().assign(guard);
    load.getGuardMutable().clear();
    load.getFillMutable().clear();
  });
}

void hoist(Block &block, Block *outermost) {
  for (Operation &op : llvm::make_early_inc_range(block.without_terminator())) {
    // A combiner is the second region, and stays whole.
    if (op.getNumRegions())
      hoist(op.getRegion(0).front(), outermost);
    if (&block == outermost)
      continue;
    SetVector<Value> used(op.operand_begin(), op.operand_end());
    getUsedValuesDefinedAbove(op.getRegions(), used);
    Operation *place = &op;
    while (place->getBlock() != outermost &&
           llvm::none_of(used, [&](Value v) { return v.getParentBlock() == place->getBlock(); }))
      place = place->getParentOp();
    if (place != &op)
      op.moveBefore(place);
  }
}

} // namespace

void inlineLoad(LoadOp load) {
  Operation *source = load.getSource().getDefiningOp();
  load.replaceAllUsesWith(isa<MapOp>(source)
                              ? computeElement(load, cast<MapOp>(source))
                              : loadThroughReshape(load, cast<array::ReshapeOp>(source)));
  load.erase();
}

void tidy(MapOp map) {
  simplifyIndices(map);
  map.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != map && isOpTriviallyDead(op))
      op->erase();
  });
  hoist(*map.getBody(), map.getBody());
  IRRewriter rewriter(map.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, map);
}

} // namespace heddle::fused
