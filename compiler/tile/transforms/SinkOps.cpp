#include "compiler/tile/analysis/Pressure.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_SINKOPS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

void sink(Operation *op) {
  if (op->getNumResults() != 1 || !op->getNumOperands() || op->use_empty() || !isPure(op) ||
      op->getNumRegions())
    return;
  int held = 0;
  for (Value operand : op->getOperands())
    held += registersOf(operand);
  if (registersOf(op->getResult(0)) <= held)
    return;
  Operation *first = op->getBlock()->getTerminator();
  for (Operation *user : op->getUsers())
    if (Operation *place = op->getBlock()->findAncestorOpInBlock(*user);
        place->isBeforeInBlock(first))
      first = place;
  op->moveBefore(first);
}

struct SinkOps : impl::SinkOpsBase<SinkOps> {
  void runOnOperation() override {
    if (!isEnabled(getOperation(), Feature::Sinking))
      return;
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) { ops.push_back(op); });
    // Users go first, so a chain of such ops follows its last.
    llvm::for_each(llvm::reverse(ops), sink);
  }
};

} // namespace
} // namespace heddle::tile
