#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_RESTAGEOPERANDS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// The store that fills an allocation, if products do all the rest.
SharedStoreOp onlyStoreTo(AllocOp alloc) {
  SmallVector<Operation *> others;
  for (Operation *user : usersOfBuffer(alloc))
    if (!isa<ViewOp, DotOp, DotWaitOp>(user))
      others.push_back(user);
  auto store = others.size() == 1 ? dyn_cast<SharedStoreOp>(others[0]) : nullptr;
  return store && store.getBuffer() == alloc ? store : nullptr;
}

/// A like view of a new buffer, which a copy of the store fills.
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
    func::FuncOp function = getOperation();
    SmallVector<DotOp> dots;
    function.walk([&](DotOp dot) { dots.push_back(dot); });
    // The last products keep their operands waiting longest.
    for (DotOp dot : llvm::reverse(dots)) {
      if (allocateShared(function).totalBytes <= chipOf(function).sharedBytes)
        return;
      dot.emitRemark("to fit in shared memory, this product's operands wait in registers");
      for (unsigned index = 0; index < dot->getNumOperands(); ++index)
        if (isa<BufferType>(dot->getOperand(index).getType()))
          restage(dot, dot->getOperand(index));
    }
  }
};

} // namespace
} // namespace heddle::tile
