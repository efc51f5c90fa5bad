#include "compiler/tile/analysis/Slice.h"

#include "compiler/layout/Conversion.h"
#include "compiler/tile/analysis/Ties.h"

namespace heddle::tile {

void Slice::add(Operation *op) {
  size_t known = values.size();
  addAlone(op);
  for (size_t i = known; i < values.size(); ++i) {
    Value value = values[i];
    addAlone(value.getDefiningOp() ? value.getDefiningOp() : value.getParentBlock()->getParentOp());
    if (std::optional<Tie> tie = tieOf(value)) {
      values.insert_range(tie->values);
      for (OpOperand *source : tie->sources)
        values.insert(source->get());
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

} // namespace heddle::tile
