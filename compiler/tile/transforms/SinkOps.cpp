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
  int held = llvm::sum_of(llvm::map_range(op->getOperands(), registersOf));
  if (registersOf(op->getResult(0)) > held)
    op->moveBefore(firstHolding(op->getBlock(), op->getUsers()));
}

struct SinkOps : impl::SinkOpsBase<SinkOps> {
  void runOnOperation() override {
    // Users go first, so a chain of such ops follows its last.
    if (isEnabled(getOperation(), Feature::Sinking))
      llvm::for_each(llvm::reverse(collectOps<Operation *>(getOperation())), sink);
  }
};

} // namespace
} // namespace heddle::tile
