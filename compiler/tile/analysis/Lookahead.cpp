#include "compiler/tile/analysis/Lookahead.h"

#include "mlir/Transforms/RegionUtils.h"

namespace heddle::tile {

static bool canRepeat(Operation *op) {
  if (auto load = dyn_cast<LoadOp>(op))
    return !load.getIsVolatile();
  // A loop might not end for an iteration that never happens.
  return isMemoryEffectFree(op) && !op->walk([](Operation *inner) {
                                        return isa<DotOp, LoopLikeOpInterface>(inner)
                                                   ? WalkResult::interrupt()
                                                   : WalkResult::advance();
                                      }).wasInterrupted();
}

bool Lookahead::passes(const WriteOrder &order) const {
  return llvm::all_of(ops, [&](Operation *op) {
    auto load = dyn_cast<LoadOp>(op);
    return !load || order.letsPass(load, load);
  });
}

std::optional<Lookahead> findLookahead(scf::ForOp loop, ArrayRef<AccessInterface> accesses) {
  SmallVector<Value> values;
  for (AccessInterface access : accesses) {
    values.push_back(access.getAddress());
    if (access.getMask())
      values.push_back(access.getMask());
  }
  return findLookahead(loop, values);
}

std::optional<Lookahead> findLookahead(scf::ForOp loop, ArrayRef<Value> values) {
  SetVector<Value> needed(llvm::from_range, values);
  Lookahead lookahead;
  DenseSet<Operation *> ops;
  for (size_t i = 0; i < needed.size(); ++i) {
    Value value = needed[i];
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
