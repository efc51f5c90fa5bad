#include "compiler/tile/analysis/Slice.h"

#include "compiler/layout/Conversion.h"
#include "compiler/tile/analysis/Ties.h"

#include "mlir/Transforms/RegionUtils.h"

namespace heddle::tile {

void Slice::add(Operation *op) {
  addAlone(op);
  while (Value value = values.next()) {
    addAlone(definerOf(value));
    if (std::optional<Tie> tie = tieOf(value)) {
      values.insert_range(tie->values);
      values.insert_range(tie->sourceValues());
    }
  }
}

void Slice::addAlone(Operation *op) {
  if (isa<func::FuncOp>(op) || !ops.insert(op))
    return;
  addAlone(op->getParentOp());
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    values.insert(loop.getConditionOp().getCondition());
  else
    values.insert_range(op->getOperands().drop_back(isa<scf::ForOp>(op) ? op->getNumResults() : 0));
}

bool Slice::canRunAhead(const WriteOrder &order) const {
  return llvm::all_of(ops, [&](Operation *op) {
    if (auto load = dyn_cast<LoadOp>(op))
      return order.letsPass(load, load);
    // A producer may have fewer warps, so a conversion must not depend on which holds what.
    if (auto change = dyn_cast<ConvertLayoutOp>(op)) {
      const Layout &from = layoutOf(change.getSource()), &to = layoutOf(change);
      return from.bases(Layout::Warp) == to.bases(Layout::Warp) &&
             cheapestConversion(from, to, elementBytes(change)).route == Route::Registers;
    }
    return isa<scf::SCFDialect>(op->getDialect()) ||
           (isMemoryEffectFree(op) && !op->getNumRegions() &&
            !isa<DotOp, GatherOp, HistogramOp>(op));
  });
}

bool Slice::hasTiles() const {
  return llvm::any_of(values, [](Value value) {
    return isa<RankedTensorType>(value.getType()) && tileOf(value).getNumElements() > 1;
  });
}

static bool canRepeat(Operation *op) {
  if (auto load = dyn_cast<LoadOp>(op))
    return !load.getIsVolatile();
  // A loop might not end for an iteration that never happens.
  return isMemoryEffectFree(op) && !containsOp<DotOp, LoopLikeOpInterface>(op);
}

bool Lookahead::passes(const WriteOrder &order) const {
  return llvm::all_of(ops, [&](Operation *op) {
    auto load = dyn_cast<LoadOp>(op);
    return !load || order.letsPass(load, load);
  });
}

std::optional<Lookahead> findLookahead(scf::ForOp loop, ValueRange values) {
  Lookahead lookahead;
  DenseSet<Operation *> ops;
  for (Worklist needed(values); Value value = needed.next();) {
    if (value.getParentBlock() != loop.getBody() || value == loop.getInductionVar())
      continue;
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      lookahead.carried.push_back(argument.getArgNumber() - 1);
      needed.insert(loop.getTiedLoopYieldedValue(argument)->get());
      continue;
    }
    Operation *op = value.getDefiningOp();
    if (!canRepeat(op))
      return std::nullopt;
    ops.insert(op);
    needed.insert_range(op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), needed);
  }
  for (Operation &op : *loop.getBody())
    if (ops.contains(&op))
      lookahead.ops.push_back(&op);
  return lookahead;
}

} // namespace heddle::tile
