#include "compiler/tensor/transforms/Motion.h"

#include "compiler/tensor/analysis/Uses.h"

namespace heddle::fused {

/// Whether the op may take the memory of a tensor that it uses.
static bool takesMemoryOf(Operation *op, Value tensor) {
  if (isa<array::ReshapeOp, tensor::DimOp>(op))
    return false;
  return llvm::is_contained(llvm::map_range(op->getOperands(), withoutReshapes), tensor) ||
         (isDonated(tensor) && lastUse(tensor, op->getBlock()) == op);
}

/// Adds the ops of a block that use these, through reshapes too, and stand no later than `end`.
static void addUsers(Value value, Operation *end, SetVector<Operation *> &found) {
  for (Operation *user : value.getUsers())
    if (Operation *op = end->getBlock()->findAncestorOpInBlock(*user);
        op && !end->isBeforeInBlock(op) && found.insert(op) && isa<array::ReshapeOp>(op))
      addUsers(op->getResult(0), end, found);
}

bool bringTogether(ArrayRef<Operation *> earlier, Operation *later) {
  SetVector<Operation *> moved(earlier.begin(), earlier.end());
  for (size_t i = 0; i < moved.size(); ++i) {
    if (moved[i] == later || !isa<MapOp, array::ReshapeOp>(moved[i]))
      return false;
    for (Value result : moved[i]->getResults())
      addUsers(result, later, moved);
  }
  for (Operation *op : moved)
    for (Value tensor : isa<MapOp>(op) ? inputsOf(op) : SetVector<Value>()) {
      SetVector<Operation *> readers;
      addUsers(tensor, later, readers);
      if (llvm::any_of(readers, [&](Operation *other) {
            return !moved.contains(other) && op->isBeforeInBlock(other) &&
                   takesMemoryOf(other, tensor);
          }))
        return false;
    }

  SmallVector<Operation *> followers(moved.getArrayRef().drop_front(earlier.size()));
  llvm::sort(followers, [](Operation *x, Operation *y) { return y->isBeforeInBlock(x); });
  for (Operation *op : followers)
    op->moveAfter(later);
  for (Operation *op : earlier)
    op->moveBefore(later);
  return true;
}

bool moveAfter(Operation *earlier, Operation *later) {
  if (!bringTogether(earlier, later))
    return false;
  earlier->moveAfter(later);
  return true;
}

} // namespace heddle::fused
