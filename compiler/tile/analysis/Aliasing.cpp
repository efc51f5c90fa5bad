#include "compiler/tile/analysis/Aliasing.h"

#include "compiler/tile/analysis/Ties.h"
#include "compiler/tile/ir/Channel.h"

namespace heddle::tile {

static bool derivesBuffer(Operation *op) { return isa_and_nonnull<ViewOp, StageOp, ProduceOp>(op); }

AllocOp allocationOf(Value buffer) {
  Operation *op = buffer.getDefiningOp();
  return derivesBuffer(op) ? allocationOf(op->getOperand(0)) : dyn_cast_or_null<AllocOp>(op);
}

bool isRingStage(Value buffer) {
  auto view = buffer.getDefiningOp<ViewOp>();
  return view ? isRingStage(view.getSource()) : bool(buffer.getDefiningOp<StageOp>());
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
  SetVector<Value> values;
  values.insert(address);
  for (size_t i = 0; i < values.size(); ++i) {
    Value value = values[i];
    Operation *op = value.getDefiningOp();
    if (std::optional<Tie> tie = tieOf(value)) {
      for (OpOperand *source : tie->sources)
        values.insert(source->get());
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
  return outer->getParentOfType<LoopLikeOpInterface>() ||
         (sibling && outer->isBeforeInBlock(sibling));
}

} // namespace heddle::tile
