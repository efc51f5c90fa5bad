#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/explicit/Passes.h"
#include "compiler/tile/transforms/Rings.h"

namespace heddle::tile {
#define GEN_PASS_DEF_STARTLOADS
#include "compiler/tile/explicit/Passes.h.inc"

namespace {

StringRef findObstacle(LoadOp load) {
  const Chip &chip = chipOf(load);
  if (chip.asyncCopies != AsyncCopies::Anywhere)
    return "the chip cannot copy it that way";
  if (load.getIsVolatile())
    return "it is volatile";
  if (allocateShared(load->getParentOfType<func::FuncOp>()).totalBytes +
          load.getType().getNumElements() * elementBytes(load) >
      chip.sharedBytes)
    return "shared memory has no room for it";
  return findCopyObstacle(load);
}

void start(LoadOp load) {
  if (StringRef obstacle = findObstacle(load); !obstacle.empty()) {
    load.emitRemark("this load goes through registers: ") << obstacle;
    return;
  }
  ImplicitLocOpBuilder b(load.getLoc(), load);
  Value buffer = AllocOp::create(b, BufferType::get(load.getType(), chooseCopyBuffer(load)));
  AsyncCopyOp::create(b, buffer, load.getAddress(), load.getMask(), Value(), load.getType(),
                      load.getRunAttr(), load.getCaching(), load.getEviction());
  AsyncCommitOp::create(b);
  // The copy must also have ended before anything may overwrite what it reads.
  auto orders = [](Operation *op) { return WalkResult(failure(ordersLoads(op))); };
  Operation *need = firstNeedOf(load), *place = load;
  while (place != need && !place->walk(orders).wasInterrupted())
    place = place->getNextNode();
  b.setInsertionPoint(place);
  AsyncWaitOp::create(b, buffer, 0);
  readFromStage(load, buffer, need);
}

struct StartLoads : impl::StartLoadsBase<StartLoads> {
  void runOnOperation() override {
    SmallVector<LoadOp> loads;
    getOperation().walk([&](LoadOp load) {
      if (load->removeAttr(asyncAttr) && !load.use_empty() && !load->getParentOfType<ProducerOp>())
        loads.push_back(load);
    });
    llvm::for_each(loads, start);
  }
};

} // namespace
} // namespace heddle::tile
