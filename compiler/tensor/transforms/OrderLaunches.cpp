#include "compiler/tensor/Passes.h"
#include "compiler/tensor/analysis/Nest.h"
#include "compiler/tensor/analysis/Uses.h"
#include "compiler/tensor/transforms/Motion.h"

#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

namespace heddle::fused {
#define GEN_PASS_DEF_ORDERLAUNCHES
#include "compiler/tensor/Passes.h.inc"

namespace {

/// Less than this is not worth a change of order, and may be kept for the whole of a loop.
constexpr int64_t fewBytes = 1 << 20;

int64_t bytesIn(Value tensor) { return countOf(tensor).value_or(0) * bytesOf(tensor.getType()); }

bool isStatic(MapOp map) {
  return llvm::all_of(map.getResults(), [](Value result) { return countOf(result); });
}

int64_t bytesMadeBy(MapOp map) { return llvm::sum_of(llvm::map_range(map.getResults(), bytesIn)); }

bool isTemporary(Value tensor, Block *block) {
  return tensor.getParentBlock() == block && tensor.getDefiningOp() &&
         !tensor.getDefiningOp<arith::ConstantOp>();
}

void hoistFromLoop(LoopLikeOpInterface loop) {
  moveLoopInvariantCode(
      loop.getLoopRegions(),
      [&](Value value, Region *) { return loop.isDefinedOutsideOfLoop(value); },
      [](Operation *op, Region *) {
        // A check in the loop may be what keeps a dynamic size right.
        auto map = dyn_cast<MapOp>(op);
        return isa<arith::ConstantOp>(op) ||
               (op->getBlock()->getOps<array::AssertOp>().empty() &&
                (map ? isStatic(map) && !map.getInto() && bytesMadeBy(map) < fewBytes &&
                           !inputsOf(op).empty()
                     : isa<array::ReshapeOp>(op)));
      },
      [&](Operation *op, Region *) { loop.moveOutOfLoop(op); });
}

/// A scatter works in place only after every other reader of its destination.
void followReaders(MapOp map) {
  Value into = withoutReshapes(map.getInto());
  if (Operation *last = lastUse(into, map->getBlock()); last != map && isa<MapOp>(last))
    moveAfter(map, last);
}

/// A map that frees no temporary has no reason to run before it is needed.
void runLate(MapOp map) {
  Block *block = map->getBlock();
  if (map.getInto() || bytesMadeBy(map) < fewBytes || llvm::any_of(inputsOf(map), [&](Value input) {
        return isTemporary(input, block) && bytesIn(input) >= fewBytes;
      }))
    return;
  Operation *first = nullptr;
  for (tile::Worklist views(map.getResults()); Value view = views.next();)
    for (Operation *user : view.getUsers())
      if (user->getBlock() == block && isa<array::ReshapeOp>(user))
        views.insert(user->getResult(0));
      else if (user = block->findAncestorOpInBlock(*user); !first || user->isBeforeInBlock(first))
        first = user;
  if (first && !first->hasTrait<OpTrait::IsTerminator>() && first != map->getNextNode())
    moveAfter(map, first->getPrevNode());
}

/// A map that frees more than it makes runs as soon as it can.
void runEarly(MapOp map) {
  Block *block = map->getBlock();
  Operation *after = nullptr;
  auto follow = [&](Operation *op) {
    if (op && op != map && op->getBlock() == block && (!after || after->isBeforeInBlock(op)))
      after = op;
  };
  int64_t freed = 0;
  for (Value input : inputsOf(map)) {
    if (lastUse(input, block) != map || !(isTemporary(input, block) || isDonated(input)))
      continue;
    freed += bytesIn(input);
    follow(lastUse(input, block, /*except=*/map));
  }
  if (freed < std::max(bytesMadeBy(map), fewBytes))
    return;
  for (Value value : valuesUsedBy(map))
    follow(value.getDefiningOp());
  // It stays behind checks and control flow, and behind the results that may be its donor's.
  // Sizes and empty tensors must not stop it, or a gradient's matmuls would leave their layer.
  for (Operation *op = map->getPrevNode(); op && op != after; op = op->getPrevNode())
    if (!isa<MapOp, array::ReshapeOp>(op) &&
        !isa<arith::ArithDialect, tensor::TensorDialect>(op->getDialect()))
      return map->moveAfter(op);
  if (after)
    map->moveAfter(after);
}

struct OrderLaunches : impl::OrderLaunchesBase<OrderLaunches> {
  void runOnOperation() override {
    for (Block *block : hostBlocksOf(getOperation()))
      if (auto loop = dyn_cast<LoopLikeOpInterface>(block->getParentOp()))
        hoistFromLoop(loop);
    for (Block *block : hostBlocksOf(getOperation())) {
      auto maps = llvm::filter_to_vector(block->getOps<MapOp>(), isStatic);
      llvm::for_each(maps, runEarly);
      llvm::for_each(llvm::reverse(maps), runLate);
      for (MapOp map : llvm::to_vector(block->getOps<MapOp>()))
        if (map.getInto())
          followReaders(map);
    }
  }
};

} // namespace
} // namespace heddle::fused
