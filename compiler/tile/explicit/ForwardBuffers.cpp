#include "compiler/tile/explicit/Passes.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace heddle::tile {
#define GEN_PASS_DEF_FORWARDBUFFERS
#include "compiler/tile/explicit/Passes.h.inc"

namespace {

/// A dot stages its operands again, so they take no registers while they wait.
bool isOnlyMultiplied(Value tile) {
  return llvm::all_of(tile.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    return isa<ReshapeOp, TransposeOp>(user) ? isOnlyMultiplied(user->getResult(0))
                                             : isa<DotOp>(user) && use.getOperandNumber() < 2;
  });
}

/// Whether a load only gives a masked store the elements that it leaves as they are.
bool onlyMerges(SharedLoadOp load) {
  auto select = load->hasOneUse() ? dyn_cast<arith::SelectOp>(*load->user_begin()) : nullptr;
  auto store =
      select && select->hasOneUse() ? dyn_cast<SharedStoreOp>(*select->user_begin()) : nullptr;
  return store && store.getBuffer() == load.getBuffer() && select.getTrueValue() != load;
}

/// The store that a load must see. Null if there may be several, or none, or if the tile would
/// hold registers through a loop.
SharedStoreOp findStore(SharedLoadOp load, const DenseSet<Operation *> &writers) {
  bool mayPassLoops = isOnlyMultiplied(load);
  for (Operation *op = load; op != load.getBuffer().getDefiningOp();) {
    bool leavesBlock = !op->getPrevNode();
    op = leavesBlock ? op->getParentOp() : op->getPrevNode();
    if (leavesBlock && !isa<LoopLikeOpInterface>(op))
      continue;
    if (writers.contains(op))
      return dyn_cast<SharedStoreOp>(op);
    if (!mayPassLoops && containsOp<LoopLikeOpInterface>(op))
      break;
  }
  return {};
}

/// Where a mask selects again from what it has selected, it can take the first choice directly.
void forward(SharedLoadOp load, Value stored) {
  auto merged = stored.getDefiningOp<arith::SelectOp>();
  for (OpOperand &use : llvm::make_early_inc_range(load->getUses())) {
    auto select = dyn_cast<arith::SelectOp>(use.getOwner());
    auto store = dyn_cast<StoreOp>(use.getOwner());
    Value mask = select ? select.getCondition() : store ? store.getMask() : Value();
    bool isSame = merged && use.getOperandNumber() == 1 && mask == merged.getCondition();
    use.set(isSame ? merged.getTrueValue() : stored);
  }
  load.erase();
}

bool removeIfForwarded(AllocOp alloc) {
  if (!alloc->hasAttr(asWrittenAttr) ||
      !llvm::all_of(alloc->getUsers(), llvm::IsaPred<SharedLoadOp, SharedStoreOp>))
    return false;
  DenseSet<Operation *> writers;
  for (Operation *user : alloc->getUsers())
    for (Operation *op = user; op && isa<SharedStoreOp>(user); op = op->getParentOp())
      writers.insert(op);
  SmallVector<std::pair<SharedLoadOp, SharedStoreOp>> pairs;
  for (Operation *user : alloc->getUsers())
    if (auto load = dyn_cast<SharedLoadOp>(user)) {
      if (SharedStoreOp store = findStore(load, writers))
        pairs.emplace_back(load, store);
      else if (!onlyMerges(load))
        return false;
    }
  for (auto [load, store] : pairs)
    forward(load, store.getValue());

  // Selects that nothing else uses any more go with the stores.
  auto loads = llvm::filter_to_vector(alloc->getUsers(), llvm::IsaPred<SharedLoadOp>);
  if (!llvm::all_of(loads, [](Operation *op) { return onlyMerges(cast<SharedLoadOp>(op)); }))
    return true;
  alloc.emitRemark("this buffer takes no memory of its own: its tiles go straight to their users");
  for (Operation *user : llvm::to_vector(alloc->getUsers()))
    if (isa<SharedStoreOp>(user))
      user->erase();
  for (Operation *load : loads) {
    load->user_begin()->erase();
    load->erase();
  }
  alloc.erase();
  return true;
}

struct ForwardBuffers : impl::ForwardBuffersBase<ForwardBuffers> {
  void runOnOperation() override {
    if (!isEnabled(getOperation(), Feature::Forwarding))
      return;
    if (llvm::count_if(collectOps<AllocOp>(getOperation()), removeIfForwarded))
      (void)applyPatternsGreedily(getOperation(), RewritePatternSet(&getContext()));
  }
};

} // namespace
} // namespace heddle::tile
