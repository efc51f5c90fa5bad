#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/Hazards.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_INSERTBARRIERS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// Whether an op completes writes that a warpgroup MMA or TMA goes on to read. A wait
/// for a whole ring only ends the ring's life.
bool needsFence(Operation *op) {
  auto readsAsynchronously = [](Operation *op) { return isa<TmaStoreOp>(op) || isGroupDot(op); };
  return isa<SharedStoreOp, AsyncWaitOp>(op) && llvm::any_of(op->getOperands(), [&](Value operand) {
           auto type = dyn_cast<BufferType>(operand.getType());
           AllocOp alloc = type && type.getStages() == 1 ? allocationOf(operand) : nullptr;
           return alloc && !alloc->hasAttr(asWrittenAttr) &&
                  llvm::any_of(usersOfBuffer(alloc), readsAsynchronously);
         });
}

struct InsertBarriers : impl::InsertBarriersBase<InsertBarriers> {
  void runOnOperation() override {
    OpBuilder b(&getContext());
    // A fence goes before the barrier that tells the other threads of it.
    if (getOperation()->hasAttr(clusterAttr))
      for (const Hazard &hazard : findHazards(getOperation(), Remedy::ClusterBarrier)) {
        b.setInsertionPoint(hazard.barrierBefore);
        AsyncFenceOp::create(b, hazard.later->getLoc());
        ClusterBarrierOp::create(b, hazard.later->getLoc());
      }
    for (const Hazard &hazard : findHazards(getOperation(), Remedy::Fence)) {
      b.setInsertionPoint(hazard.barrierBefore);
      AsyncFenceOp::create(b, hazard.later->getLoc());
    }
    for (const Hazard &hazard : findHazards(getOperation(), Remedy::Barrier)) {
      b.setInsertionPoint(hazard.barrierBefore);
      BarrierOp::create(b, hazard.later->getLoc());
    }
    for (Operation *op : collectOps<Operation *>(getOperation()))
      if (needsFence(op)) {
        b.setInsertionPointAfter(op);
        AsyncFenceOp::create(b, op->getLoc());
      }
  }
};

} // namespace
} // namespace heddle::tile
