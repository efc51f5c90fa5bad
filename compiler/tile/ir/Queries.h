// Small questions about the structure of IR, and small edits of it, that need no op of ours.
#pragma once

#include "compiler/Upstream.h"

namespace heddle::tile {

/// The ops of a type at or under `root`, in post-order. Unlike a walk, it survives any rewrite.
template <typename Op>
SmallVector<Op> collectOps(Operation *root) {
  SmallVector<Op> ops;
  root->walk([&](Op op) { ops.push_back(op); });
  return ops;
}

/// Whether any op at or under `root` has the type of the test's parameter, and passes the test.
template <typename Test, typename Op = typename llvm::function_traits<Test>::template arg_t<0>>
bool anyOp(Operation *root, Test test) {
  return root->walk([&](Op op) { return WalkResult(failure(bool(test(op)))); }).wasInterrupted();
}

template <typename... Ops>
bool containsOp(Operation *root) {
  return anyOp(root, [](Operation *op) { return isa<Ops...>(op); });
}

inline LoopLikeOpInterface loopAround(Operation *op) {
  return op->getParentOfType<LoopLikeOpInterface>();
}

/// The op that has the value as a result, or as an argument of one of its regions.
inline Operation *definerOf(Value value) {
  return value.getDefiningOp() ? value.getDefiningOp() : value.getParentBlock()->getParentOp();
}

inline bool isElementwise(Operation *op) { return op && op->hasTrait<OpTrait::Elementwise>(); }

/// The first op of `block` that is or holds one of `ops`, or else the terminator.
Operation *firstHolding(Block *block, auto &&ops) {
  Operation *first = block->getTerminator();
  for (Operation *op : ops)
    if (Operation *place = block->findAncestorOpInBlock(*op); place->isBeforeInBlock(first))
      first = place;
  return first;
}

/// The last op of `last`'s block that is or holds one of `ops`, but none before `last`.
Operation *lastHolding(Operation *last, auto &&ops) {
  for (Operation *op : ops)
    if (op = last->getBlock()->findAncestorOpInBlock(*op); last->isBeforeInBlock(op))
      last = op;
  return last;
}

/// Hands out each value once, in the order of insertion, while the caller inserts more.
class Worklist : public SetVector<Value> {
public:
  explicit Worklist(ValueRange first = {}) { insert_range(first); }
  /// Null when none is left.
  Value next() { return done < size() ? (*this)[done++] : Value(); }

private:
  size_t done = 0;
};

inline void replaceOp(Operation *op, ValueRange values) { IRRewriter(op).replaceOp(op, values); }

inline void setFlag(Operation *op, StringRef name) { op->setAttr(name, Builder(op).getUnitAttr()); }

inline ImplicitLocOpBuilder builderAfter(Value value) {
  ImplicitLocOpBuilder b(value.getLoc(), value.getContext());
  b.setInsertionPointAfterValue(value);
  return b;
}

inline ImplicitLocOpBuilder builderAtTop(func::FuncOp kernel) {
  return ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &kernel.front());
}

} // namespace heddle::tile
