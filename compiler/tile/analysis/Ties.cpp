#include "compiler/tile/analysis/Ties.h"

namespace heddle::tile {

SmallVector<Tie> tiesOf(Operation *op) {
  SmallVector<Tie> ties;
  auto yielded = [&](unsigned region) {
    return op->getRegion(region).front().getTerminator()->getOpOperands();
  };
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    for (auto [i, init] : llvm::enumerate(loop.getInitArgsMutable()))
      ties.push_back({{&init, &yielded(0)[i]}, {loop.getRegionIterArg(i), op->getResult(i)}});
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    for (auto [i, init] : llvm::enumerate(loop.getInitsMutable()))
      ties.push_back({{&init, &yielded(1)[i]}, {loop.getBeforeArguments()[i]}});
    for (auto [i, result] : llvm::enumerate(op->getResults()))
      ties.push_back({{&yielded(0)[i + 1]}, {loop.getAfterArguments()[i], result}});
  } else if (isa<scf::IfOp, scf::IndexSwitchOp>(op)) {
    for (auto [i, result] : llvm::enumerate(op->getResults())) {
      ties.push_back({{}, {result}});
      for (unsigned region = 0; region < op->getNumRegions(); ++region)
        ties.back().sources.push_back(&yielded(region)[i]);
    }
  }
  return ties;
}

std::optional<Tie> tieOf(Value value) {
  for (Tie &tie : tiesOf(definerOf(value)))
    if (llvm::is_contained(tie.values, value))
      return tie;
  return std::nullopt;
}

std::optional<Tie> tieFedBy(OpOperand &use) {
  Operation *user = use.getOwner();
  for (Tie &tie : tiesOf(user->hasTrait<OpTrait::IsTerminator>() ? user->getParentOp() : user))
    if (llvm::is_contained(tie.sources, &use))
      return tie;
  return std::nullopt;
}

} // namespace heddle::tile
