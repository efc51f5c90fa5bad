#include "compiler/tile/transforms/Rings.h"

#include "compiler/layout/SharedAccess.h"
#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/DotSpace.h"

namespace heddle::tile {

bool wantsRing(LoadOp load) {
  return loopAround(load)->hasAttr(numStagesAttr) || load->hasAttr(asyncAttr) || feedsDot(load);
}

int registersToHold(LoadOp load) {
  Bits vector = unite(vectorOf(load));
  Bits apart = layoutOf(load).mask(Layout::Register) & ~vector;
  return int(llvm::divideCeil(elementBytes(load) << std::popcount(vector), 4))
         << std::popcount(apart);
}

bool suitsRegisters(LoadOp load) {
  constexpr int most = 16;
  return registersToHold(load) <= most;
}

SharedStoreOp stagingOf(LoadOp load) {
  for (Operation *user : load->getUsers())
    if (auto store = dyn_cast<SharedStoreOp>(user))
      if (auto alloc = store.getBuffer().getDefiningOp<AllocOp>();
          alloc && !alloc->hasAttr(asWrittenAttr) && alloc->getBlock() == load->getBlock())
        return store;
  return {};
}

Layout readersLayoutOf(LoadOp load) {
  auto conversion = load->hasOneUse() ? dyn_cast<ConvertLayoutOp>(*load->user_begin()) : nullptr;
  return conversion ? layoutOf(conversion) : layoutOf(load);
}

Operation *firstNeedOf(LoadOp load) {
  SharedStoreOp staging = stagingOf(load);
  SmallVector<Operation *> users(load->getUsers());
  for (Operation *user : load->getUsers())
    if (isa<ConvertLayoutOp>(user))
      llvm::append_range(users, user->getUsers());
  if (staging)
    llvm::append_range(users, usersOfBuffer(staging.getBuffer()));
  llvm::erase_if(users, [&](Operation *user) {
    return user == staging || isa<ViewOp, ConvertLayoutOp>(user);
  });
  return firstHolding(load->getBlock(), users);
}

BitList vectorOf(LoadOp load) {
  return splitBits(vectorBits(layoutOf(load), shapeOf(load), load.getRunOrDefault()));
}

bool movesDirectVectors(LoadOp load) {
  const Chip &chip = chipOf(load);
  return chip.asyncCopies == AsyncCopies::AfterPreviousLane &&
         isEnabled(load, Feature::DirectLoads) && chip.maxAsyncCopyBytes == chip.vectorBytes &&
         elementBytes(load) << vectorOf(load).size() == chip.vectorBytes;
}

StringRef findCopyObstacle(LoadOp load) {
  if (load.getFill() && !isAllZeroBits(load.getFill()))
    return matchPattern(load.getFill(), m_Constant()) ? "its fill is not zero"
                                                      : "its fill is not known to be zero";
  if ((elementBytes(load) << vectorOf(load).size()) < chipOf(load).minAsyncCopyBytes)
    return "its address or mask is not known to be aligned";
  return {};
}

Layout chooseCopyBuffer(LoadOp load) {
  BitList vector = vectorOf(load);
  int bytes = elementBytes(load);
  SharedStoreOp staging = stagingOf(load);
  if (staging &&
      ArrayRef(planSharedAccess(layoutOf(load), layoutOf(staging.getBuffer()), bytes).registers)
              .take_front(vector.size()) == ArrayRef(vector))
    return layoutOf(staging.getBuffer());
  return swizzleAround(vector, layoutOf(load), readersLayoutOf(load), bytes);
}

void startCopyOf(ImplicitLocOpBuilder &b, LoadOp load, Value buffer, RunAttr run) {
  AsyncCopyOp::create(b, load.getLoc(), buffer, load.getAddress(), load.getMask(),
                      /*enabled=*/Value(), load.getType(), run, load.getCaching(),
                      load.getEviction());
}

void readFromStage(LoadOp load, Value stage, Operation *need) {
  SharedStoreOp staging = stagingOf(load);
  if (staging && staging.getBuffer().getType() == stage.getType()) {
    Value buffer = staging.getBuffer();
    staging.erase();
    for (Operation *user : usersOfBuffer(buffer))
      if (user->getBlock() == need->getBlock() && user->isBeforeInBlock(need))
        user->moveBefore(need);
    replaceOp(buffer.getDefiningOp(), stage);
  } else if (staging && staging->isBeforeInBlock(need)) {
    staging->moveBefore(need);
  }

  // A stage can be read in any layout, and need not be read before it is used.
  auto tiles = llvm::filter_to_vector(load->getUsers(), llvm::IsaPred<ConvertLayoutOp>);
  tiles.push_back(load);
  for (Operation *tile : tiles) {
    if (!tile->use_empty()) {
      ImplicitLocOpBuilder b(load.getLoc(), firstHolding(tile->getBlock(), tile->getUsers()));
      tile->replaceAllUsesWith(SharedLoadOp::create(b, tile->getResult(0).getType(), stage));
    }
    tile->erase();
  }
}

} // namespace heddle::tile
