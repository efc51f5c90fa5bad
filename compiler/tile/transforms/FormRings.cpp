#include "compiler/layout/SharedAccess.h"
#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/analysis/Lookahead.h"
#include "compiler/tile/analysis/Product.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_FORMRINGS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

BitList vectorOf(LoadOp load) {
  return splitBits(vectorBits(layoutOf(load), shapeOf(load), load.getRunOrDefault()));
}

/// Why a load cannot be an asynchronous copy ahead of its iteration, or nothing if it can.
StringRef findObstacle(scf::ForOp loop, LoadOp load) {
  auto orders = [](Operation *op) { return WalkResult(failure(ordersLoads(op))); };
  if (loop.walk(orders).wasInterrupted())
    return "the loop writes or waits for memory that it may read";
  if (load.getFill() && !isAllZeroBits(load.getFill()))
    return "its fill is not zero";
  if ((elementBytes(load) << vectorOf(load).size()) < chipOf(loop).minAsyncCopyBytes)
    return "its address or mask is not known to be aligned";
  if (!findLookahead(loop, ArrayRef<AccessInterface>{load}))
    return "its address depends on the loop's results";
  return {};
}

/// Copies that land in the order of lanes are worth it only at their widest, into a product's
/// buffer.
bool copiesInLaneOrder(LoadOp load) {
  const Chip &chip = chipOf(load);
  auto store = load->hasOneUse() ? dyn_cast<SharedStoreOp>(*load->user_begin()) : nullptr;
  Operation *block = load.getAddress().getDefiningOp();
  BitList vector = vectorOf(load);
  return store && block && block->hasAttr(nearAttr) && !load.getMask() && numStagesOf(load) > 1 &&
         isEnabled(load, Feature::DirectLoads) && chip.maxAsyncCopyBytes == chip.vectorBytes &&
         elementBytes(load) << vector.size() == chip.vectorBytes &&
         fillsInLaneOrder(vector, layoutOf(load), layoutOf(store.getBuffer()));
}

/// The ring takes over a buffer that the tile was stored to, if a copy can write that layout.
void formRing(scf::ForOp loop, LoadOp load) {
  BitList vector = vectorOf(load);
  Layout shared = swizzleAround(vector, layoutOf(load), layoutOf(load), elementBytes(load));
  SharedStoreOp replaced;
  for (Operation *user : load->getUsers()) {
    auto store = dyn_cast<SharedStoreOp>(user);
    if (store &&
        ArrayRef(planSharedAccess(layoutOf(load), layoutOf(store.getBuffer()), elementBytes(load))
                     .registers)
                .take_front(vector.size()) == ArrayRef(vector))
      replaced = store;
  }
  if (replaced)
    shared = layoutOf(replaced.getBuffer());

  ImplicitLocOpBuilder b(load.getLoc(), loop);
  auto type = BufferType::get(load.getType(), shared);
  Value ring = AllocOp::create(b, type.withStages(numStagesOf(loop)));
  b.setInsertionPoint(load);
  Value stage = ProduceOp::create(b, type, ring, load.getAddress(), load.getMask(), load.getType(),
                                  load.getRunAttr(), load.getCaching(), load.getEviction());
  if (replaced) {
    Value buffer = replaced.getBuffer();
    replaced.erase();
    buffer.replaceAllUsesWith(stage);
    buffer.getDefiningOp()->erase();
  }
  if (!load.use_empty())
    load.replaceAllUsesWith(SharedLoadOp::create(b, load.getType(), stage).getResult());
  load.erase();
}

void formRings(scf::ForOp loop) {
  SmallVector<AccessInterface> loads;
  for (LoadOp load : loop.getOps<LoadOp>()) {
    if (!loop->hasAttr(numStagesAttr) && !feedsProduct(load))
      continue;
    // The others are left to `tile-prefetch-loads`.
    if (chipOf(loop).asyncCopies != AsyncCopies::Anywhere) {
      if (chipOf(loop).asyncCopies == AsyncCopies::AfterPreviousLane && copiesInLaneOrder(load) &&
          findObstacle(loop, load).empty())
        loads.push_back(load);
    } else if (StringRef obstacle = findObstacle(loop, load); !obstacle.empty())
      load.emitRemark("this load does not run ahead: ") << obstacle;
    else
      loads.push_back(load);
  }
  // A load of another's indices has to stay in registers.
  Lookahead lookahead = findLookahead(loop, loads).value_or(Lookahead());
  llvm::erase_if(loads, [&](Operation *load) { return llvm::is_contained(lookahead.ops, load); });
  bool hasRoom = hasRoomForRings(loop->getParentOfType<func::FuncOp>(),
                                 llvm::to_vector_of<Operation *>(loads));
  for (Operation *load : loads) {
    if (!hasRoom)
      load->emitRemark("this load does not run ahead: shared memory has no room for one stage");
    else
      formRing(loop, cast<LoadOp>(load));
  }
}

struct FormRings : impl::FormRingsBase<FormRings> {
  void runOnOperation() override { getOperation().walk(formRings); }
};

} // namespace
} // namespace heddle::tile
