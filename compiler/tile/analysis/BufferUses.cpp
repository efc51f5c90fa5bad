#include "compiler/tile/analysis/BufferUses.h"

#include "compiler/tile/analysis/Ties.h"
#include "compiler/tile/ir/TensorMemory.h"

namespace heddle::tile {

static bool isBuffer(Value value) { return isa<BufferType>(value.getType()); }

SmallVector<AllocOp, 1> allocationsOf(Value buffer) {
  SmallVector<AllocOp, 1> allocations;
  llvm::SmallSetVector<Value, 8> values;
  values.insert(buffer);
  for (size_t i = 0; i < values.size(); ++i) {
    Value value = values[i];
    if (auto alloc = value.getDefiningOp<AllocOp>())
      allocations.push_back(alloc);
    else if (std::optional<Tie> tie = tieOf(value))
      values.insert_range(llvm::map_range(tie->sources, [](OpOperand *use) { return use->get(); }));
    else if (Operation *op = value.getDefiningOp())
      values.insert_range(llvm::make_filter_range(op->getOperands(), isBuffer));
    else if (auto role = dyn_cast<RoleOp>(value.getParentBlock()->getParentOp()))
      values.insert(role.getOperand(cast<BlockArgument>(value).getArgNumber()));
  }
  return allocations;
}

static Background backgroundOf(Operation *op) {
  return TypeSwitch<Operation *, Background>(op)
      .Case([](AsyncCopyOp) { return Background::Copy; })
      .Case<TmaLoadOp, CancelOp>([](auto) { return Background::TmaLoad; })
      .Case([](TmaStoreOp) { return Background::TmaStore; })
      .Case<TensorDotOp, TensorCopyOp>([](auto) { return Background::TensorWork; })
      .Case([](DotOp dot) {
        return dot.getEngine() == Engine::Group ? Background::Dot : Background::None;
      })
      .Default(Background::None);
}

SmallVector<BufferUse, 2> bufferUsesOf(Operation *op) {
  SmallVector<BufferUse, 2> uses;
  if (isa<ViewOp, StageOp, PartOp, InBlockOp, MulticastOp, KeepOp, RoleOp, WorkersOp, DismissOp,
          arith::SelectOp>(op) ||
      isa<scf::SCFDialect>(op->getDialect()))
    return uses;
  // Channels order these.
  if (isa<TensorLoadOp, TensorStoreOp, TensorCopyOp, TensorDotOp>(op) &&
      !op->hasAttr(asWrittenAttr))
    return uses;
  for (Value operand : llvm::make_filter_range(op->getOperands(), isBuffer)) {
    bool mbarriers = isa<InitMbarrierOp, InvalidateMbarrierOp, ArriveOp, ArriveAfterCopiesOp,
                         AwaitOp, TensorCommitOp>(op) ||
                     (isa<TmaLoadOp, CancelOp>(op) && !uses.empty());
    uses.push_back({operand, hasEffect<MemoryEffects::Write>(op, operand), mbarriers,
                    mbarriers ? Background::None : backgroundOf(op)});
  }
  return uses;
}

Wait writtenWaitOf(Operation *op) {
  if (llvm::any_of(op->getOperands(), isBuffer))
    return {};
  return TypeSwitch<Operation *, Wait>(op)
      .Case([](AsyncWaitOp wait) { return Wait{Background::Copy, !wait.getPending()}; })
      .Case([](TmaWaitOp wait) { return Wait{Background::TmaStore, !wait.getPending()}; })
      .Case([](AwaitDotsOp wait) { return Wait{Background::Dot, !wait.getPending()}; })
      .Default(Wait());
}

} // namespace heddle::tile
