#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/explicit/Passes.h"
#include "compiler/tile/transforms/Rings.h"

namespace heddle::tile {
#define GEN_PASS_DEF_STARTLOADS
#include "compiler/tile/explicit/Passes.h.inc"

namespace {

StringRef findObstacle(LoadOp load) {
  if (chipOf(load).asyncCopies != AsyncCopies::Anywhere)
    return "the chip cannot copy it that way";
  if (load.getIsVolatile())
    return "it is volatile";
  if (!fitsShared(load->getParentOfType<func::FuncOp>(), tileBytes(load)))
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
  startCopyOf(b, load, buffer, load.getRunAttr());
  AsyncCommitOp::create(b);
  // The copy must also have ended before anything may overwrite what it reads.
  Operation *need = firstNeedOf(load), *place = load;
  while (place != need && !anyOp(place, ordersLoads))
    place = place->getNextNode();
  b.setInsertionPoint(place);
  AsyncWaitOp::create(b, buffer, 0);
  readFromStage(load, buffer, need);
}

struct StartLoads : impl::StartLoadsBase<StartLoads> {
  void runOnOperation() override {
    for (LoadOp load : collectOps<LoadOp>(getOperation()))
      if (load->removeAttr(asyncAttr) && !load.use_empty() && !load->getParentOfType<ProducerOp>())
        start(load);
  }
};

} // namespace
} // namespace heddle::tile
