// The kernels for the gradients of attention: sums whose weights are made from dots.
#include "compiler/tensor/analysis/Comparison.h"
#include "compiler/tensor/transforms/Attention.h"
#include "compiler/tensor/transforms/Inline.h"
#include "compiler/tensor/transforms/Motion.h"

namespace heddle::fused {

static bool isGradient(MapOp map) {
  ReduceOp sum = onlyReduce(reductionsIn(map));
  return sum && !opsIn<ReduceOp>(sum).empty();
}

static bool mergeSums(MapOp first, MapOp second) {
  if (second->isBeforeInBlock(first))
    std::swap(first, second);
  Nest one(first), other(second);
  auto sharesScores = [&] {
    SmallVector<ReduceOp> dots = opsIn<ReduceOp>(other.reductions[0]);
    return llvm::any_of(opsIn<ReduceOp>(one.reductions[0]), [&](ReduceOp own) {
      return llvm::any_of(dots, [&](ReduceOp theirs) {
        Comparison comparison;
        comparison.pair(first.getRegion(), second.getRegion());
        comparison.pair(one.reductions[0]->getRegion(0), other.reductions[0]->getRegion(0));
        return comparison.same(own.getResult(0), theirs.getResult(0));
      });
    });
  };
  auto shapeOf = [](MapOp map) { return cast<ShapedType>(map.getType(0)).getShape(); };
  if (first->getBlock() != second->getBlock() || first.getInto() || second.getInto() ||
      one.dots.size() != 1 || other.dots.size() != 1 || shapeOf(first) != shapeOf(second) ||
      one.rows != other.rows || one.columns != other.columns ||
      lengthOf(one.reductions[0]) != lengthOf(other.reductions[0]) || !sharesScores() ||
      !bringTogether(first.getOperation(), second))
    return false;
  fuseReductions(mergeMaps(first, second, second));
  return true;
}

void mergeGradients(ArrayRef<MapOp> maps) {
  // One attention has three.
  constexpr size_t farthest = 2;
  SmallVector<MapOp> sums = llvm::filter_to_vector(maps, isGradient);
  for (auto [i, first] : llvm::enumerate(sums))
    for (MapOp &second : MutableArrayRef(sums).drop_front(i + 1).take_front(farthest))
      if (first && second && mergeSums(first, second))
        first = second = nullptr;
}

/// With fewer rows than this, the work is not repeated often enough to pay for a launch.
constexpr int64_t manyRows = 512;

void storeStepWork(MapOp map) {
  if (!isGradient(map))
    return;
  Nest nest(map);
  auto sum = cast<ReduceOp>(nest.reductions[0]);
  if (!lengthOf(sum) || nest.countOf(nest.rows).constant().value_or(0) < manyRows)
    return;
  auto isOfStep = [&](Value value) {
    Operation *op = value.getDefiningOp();
    return op && op->getParentOp() == sum && !(nest.dependence.of(op) & (nest.rows | nest.columns));
  };

  // The writer would multiply by this reciprocal anyway.
  for (auto quotient : llvm::to_vector(sum.getElements().getOps<arith::DivFOp>()))
    if (quotient.getType().isF32() && isOfStep(quotient.getRhs()) && !isOfStep(quotient)) {
      ImplicitLocOpBuilder b(quotient.getLoc(), quotient);
      Value reciprocal =
          arith::DivFOp::create(b, createReal(b, b.getF32Type(), 1), quotient.getRhs());
      tile::replaceOp(quotient, Value(arith::MulFOp::create(b, quotient.getLhs(), reciprocal)));
      tidy(map);
      return storeStepWork(map);
    }

  SmallVector<Value> stored;
  for (Operation &op : sum.getElements().front())
    if (op.getNumResults() == 1 && isa<FloatType>(op.getResultTypes()[0]) && !isa<LoadOp>(op) &&
        isOfStep(op.getResult(0)) && llvm::any_of(op.getUsers(), [&](Operation *user) {
          return nest.dependence.of(user) & nest.rows;
        }))
      stored.push_back(op.getResult(0));
  SetVector<Operation *> slice = sliceOf(stored, map);
  if (llvm::none_of(slice, llvm::IsaPred<arith::DivFOp>) ||
      llvm::any_of(slice, [](Operation *op) { return op->getNumRegions() || isa<BoundOp>(op); }))
    return;

  ImplicitLocOpBuilder b(map.getLoc(), map);
  auto isOfBatch = [&](Value index) {
    return !(nest.dependence.of(index) & (nest.rows | nest.columns));
  };
  SubMap work(b, map, TypeRange(ValueRange(stored)), isOfBatch, sum);
  for (Operation *op : slice)
    b.clone(*op, work.mapping);
  YieldOp::create(b, llvm::map_to_vector(stored, [&](Value x) { return work.mapping.lookup(x); }));
  for (auto [result, value] : llvm::enumerate(stored)) {
    b.setInsertionPointAfterValue(value);
    value.replaceAllUsesWith(work.load(b, result));
  }
}

} // namespace heddle::fused
