#include "compiler/tile/analysis/Aliasing.h"

#include "compiler/tile/analysis/Ties.h"
#include "compiler/tile/ir/TensorMemory.h"

namespace heddle::tile {

static bool derivesBuffer(Operation *op) { return isa_and_nonnull<ViewOp, StageOp, ProduceOp>(op); }

AllocOp allocationOf(Value buffer) {
  Operation *op = buffer.getDefiningOp();
  return derivesBuffer(op) ? allocationOf(op->getOperand(0)) : dyn_cast_or_null<AllocOp>(op);
}

Value withoutViews(Value buffer) {
  auto view = buffer.getDefiningOp<ViewOp>();
  return view ? withoutViews(view.getSource()) : buffer;
}

ReceiveOp arrivalOf(Value buffer) {
  auto stage = withoutViews(buffer).getDefiningOp<StageOp>();
  return stage ? stage.getIndex().getDefiningOp<ReceiveOp>() : nullptr;
}

SmallVector<Operation *> usersOfBuffer(Value buffer) {
  SmallVector<Operation *> users(buffer.getUsers());
  for (size_t i = 0; i < users.size(); ++i)
    if (derivesBuffer(users[i]))
      llvm::append_range(users, users[i]->getUsers());
  return users;
}

bool Origins::mayShare(const Origins &other) const {
  return unknown || other.unknown ||
         llvm::any_of(parameters, [&](Value value) { return other.parameters.contains(value); });
}

Origins originsOf(Value address) {
  Origins origins;
  for (Worklist values(address); Value value = values.next();) {
    Operation *op = value.getDefiningOp();
    if (std::optional<Tie> tie = tieOf(value)) {
      values.insert_range(tie->sourceValues());
    } else if (!op) {
      origins.parameters.insert(value);
    } else if (isa<PointerCastOp>(op) || !isMemoryEffectFree(op)) {
      origins.unknown = true;
    } else {
      for (Value operand : op->getOperands())
        if (isa<LLVM::LLVMPointerType>(getElementTypeOrSelf(operand)))
          values.insert(operand);
    }
  }
  return origins;
}

bool ordersLoads(Operation *op) {
  auto load = dyn_cast<LoadOp>(op);
  return isa<StoreOp, TmaStoreOp, AtomicOp, BarrierOp>(op) ||
         (isa<MapOp>(op) && !isMemoryEffectFree(op)) || (load && load.getIsVolatile());
}

bool mayPrecede(Operation *earlier, Operation *later) {
  Operation *outer = earlier;
  while (!outer->getParentOp()->isProperAncestor(later))
    outer = outer->getParentOp();
  Operation *sibling = outer->getBlock()->findAncestorOpInBlock(*later);
  return loopAround(outer) || (sibling && outer->isBeforeInBlock(sibling));
}

static bool isBuffer(Value value) { return isa<BufferType>(value.getType()); }

SmallVector<AllocOp, 1> allocationsOf(Value buffer) {
  SmallVector<AllocOp, 1> allocations;
  for (Worklist values(buffer); Value value = values.next();) {
    if (auto alloc = value.getDefiningOp<AllocOp>())
      allocations.push_back(alloc);
    else if (std::optional<Tie> tie = tieOf(value))
      values.insert_range(tie->sourceValues());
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
      .Default(isGroupDot(op) ? Background::Dot : Background::None);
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
    bool isMbarrier = isa<InitMbarrierOp, InvalidateMbarrierOp, ArriveOp, ArriveAfterCopiesOp,
                          AwaitOp, TensorCommitOp>(op) ||
                      (isa<TmaLoadOp, CancelOp>(op) && !uses.empty());
    uses.push_back({operand, hasEffect<MemoryEffects::Write>(op, operand), isMbarrier,
                    isMbarrier ? Background::None : backgroundOf(op)});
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
