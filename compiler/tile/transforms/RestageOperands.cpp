#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_RESTAGEOPERANDS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// The store that fills an allocation, if dots do all the rest.
SharedStoreOp onlyStoreTo(AllocOp alloc) {
  SmallVector<Operation *> others = usersOfBuffer(alloc);
  llvm::erase_if(others, llvm::IsaPred<ViewOp, DotOp, DotWaitOp>);
  auto store = others.size() == 1 ? dyn_cast<SharedStoreOp>(others[0]) : nullptr;
  return store && store.getBuffer() == alloc ? store : nullptr;
}

/// The same view of a new buffer, which a copy of the store fills.
Value storeAgain(OpBuilder &b, Value buffer, SharedStoreOp store) {
  IRMapping mapping;
  auto view = buffer.getDefiningOp<ViewOp>();
  if (view)
    mapping.map(view.getSource(), storeAgain(b, view.getSource(), store));
  Value fresh = b.clone(*buffer.getDefiningOp(), mapping)->getResult(0);
  if (!view)
    b.clone(*store, mapping);
  return fresh;
}

void eraseWithUsers(Operation *op) {
  while (!op->use_empty())
    eraseWithUsers(*op->user_begin());
  op->erase();
}

void restage(DotOp dot, Value buffer) {
  AllocOp alloc = allocationOf(buffer);
  SharedStoreOp store = onlyStoreTo(alloc);
  if (!store || store->getBlock() != dot->getBlock() || !store->isBeforeInBlock(dot))
    return;
  OpBuilder b(dot);
  buffer.replaceUsesWithIf(storeAgain(b, buffer, store), [&](OpOperand &use) {
    auto wait = dyn_cast<DotWaitOp>(use.getOwner());
    return use.getOwner() == dot || (wait && wait.getSource() == dot);
  });
  if (llvm::none_of(usersOfBuffer(alloc), llvm::IsaPred<DotOp, DotWaitOp>))
    eraseWithUsers(alloc);
}

struct RestageOperands : impl::RestageOperandsBase<RestageOperands> {
  void runOnOperation() override {
    SmallVector<DotOp> dots = collectOps<DotOp>(getOperation());
    // The last dots keep their operands waiting longest.
    for (DotOp dot : llvm::reverse(dots)) {
      if (fitsShared(getOperation()))
        return;
      dot.emitRemark("to fit in shared memory, this dot's operands wait in registers");
      for (unsigned index = 0; index < dot->getNumOperands(); ++index)
        if (isa<BufferType>(dot->getOperand(index).getType()))
          restage(dot, dot->getOperand(index));
    }
  }
};

} // namespace
} // namespace heddle::tile
