#include "compiler/layout/SharedAccess.h"
#include "compiler/tile/explicit/Passes.h"
#include "compiler/tile/transforms/Rings.h"

namespace heddle::tile {
#define GEN_PASS_DEF_STARTCOPIES
#include "compiler/tile/explicit/Passes.h.inc"

namespace {

/// Narrows `run` to the widest vector that can be copied, or says why there is none.
StringRef findObstacle(LoadOp load, Value buffer, Run &run) {
  const Chip &chip = chipOf(load);
  if (load.getFill() && !isAllZeroBits(load.getFill()))
    return "its fill is not zero";
  if (load.getIsVolatile())
    return "it is volatile";
  if (chip.asyncCopies == AsyncCopies::None)
    return "the chip has no such copies";
  const Layout &layout = layoutOf(load), &shared = layoutOf(buffer);
  int bytes = elementBytes(load);
  BitList adjacent = planSharedAccess(layout, shared, bytes).registers;
  StringRef obstacle = "a thread's elements are not adjacent and aligned for four bytes, in "
                       "global memory, the mask and the buffer alike";
  for (; run.vector; run.vector /= 2) {
    BitList vector = splitBits(vectorBits(layout, shapeOf(load), run));
    int size = bytes << vector.size();
    if (size < chip.minAsyncCopyBytes || size > chip.maxAsyncCopyBytes ||
        ArrayRef(adjacent).take_front(vector.size()) != ArrayRef(vector))
      continue;
    bool isExtreme = size == chip.minAsyncCopyBytes || size == chip.maxAsyncCopyBytes;
    if (chip.asyncCopies == AsyncCopies::Anywhere ||
        (isExtreme && fillsInLaneOrder(vector, layout, shared)))
      return {};
    obstacle = "each lane's vector does not follow that of the lane before in the buffer";
  }
  return obstacle;
}

void start(StartStoreOp store) {
  ImplicitLocOpBuilder b(store.getLoc(), store);
  auto load = store.getValue().getDefiningOp<LoadOp>();
  Run run = load ? load.getRunOrDefault() : Run();
  if (load && load.getRunAttr())
    run.vector = load.getRunAttr().getVector();
  StringRef obstacle = load ? findObstacle(load, store.getBuffer(), run) : "it loads nothing";
  if (obstacle.empty()) {
    startCopyOf(b, load, store.getBuffer(),
                RunAttr::get(b.getContext(), run.dim, run.length, run.vector, 0));
  } else {
    store.emitWarning("this copy goes through registers, and is not asynchronous: ") << obstacle;
    SharedStoreOp::create(b, store.getValue(), store.getBuffer());
  }
  store.erase();
  if (load && load.use_empty())
    load.erase();
}

struct StartCopies : impl::StartCopiesBase<StartCopies> {
  void runOnOperation() override {
    llvm::for_each(collectOps<StartStoreOp>(getOperation()), start);
  }
};

} // namespace
} // namespace heddle::tile
