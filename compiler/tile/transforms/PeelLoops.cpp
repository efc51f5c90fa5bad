#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"
#include "compiler/tile/transforms/Rings.h"

namespace heddle::tile {
#define GEN_PASS_DEF_PEELLOOPS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// `k + i < end` or `i < end - k`, for a tile no longer than the step.
bool holdsInWholeIterations(scf::ForOp loop, Value end, BlockOp block,
                            const BlockDescription::Bound &bound) {
  Value k = loop.getInductionVar();
  auto left = bound.limit.getDefiningOp<arith::SubIOp>();
  return bound.predicate == arith::CmpIPredicate::slt &&
         shapeOf(block).extent(bound.dim) <= getConstantIntValue(loop.getStep()).value_or(0) &&
         (bound.first == k
              ? bound.limit == end
              : isAllZeroBits(bound.first) && left && left.getLhs() == end && left.getRhs() == k);
}

// Not SCF's `peelForLoopAndSimplifyBounds`: that splits by `affine.apply`, which takes only
// `index`.
void peel(scf::ForOp loop) {
  Value end = loop.getUpperBound();
  auto blocks = llvm::filter_to_vector(collectOps<BlockOp>(loop), [&](BlockOp block) {
    return llvm::any_of(block.describe().bounds, [&](auto &bound) {
      return holdsInWholeIterations(loop, end, block, bound);
    });
  });
  // A known start at or above zero keeps `end - k` from wrapping.
  if (blocks.empty() || hasDots(loop) || collectOps<LoopLikeOpInterface>(loop).size() > 1 ||
      loop.getUnsignedCmp() || getConstantIntValue(loop.getLowerBound()).value_or(-1) < 0)
    return;

  // The two copies keep what they share alive through the loop, for which such tiles leave no room.
  const Chip &chip = chipOf(loop);
  int64_t registers = std::min(chip.registers, 256 * numWarpsOf(loop) * chip.warpSize);
  if (llvm::any_of(blocks,
                   [&](BlockOp block) { return 2 * tileOf(block).getNumElements() >= registers; }))
    return;

  loop.emitRemark("the last iteration runs apart, so the others need no bounds");
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Value first = loop.getLowerBound();
  Value span = b.createOrFold<arith::SubIOp>(b.createOrFold<arith::MaxSIOp>(end, first), first);
  Value whole =
      b.createOrFold<arith::SubIOp>(span, b.createOrFold<arith::RemUIOp>(span, loop.getStep()));
  Value last = b.createOrFold<arith::AddIOp>(first, whole);

  b.setInsertionPointAfter(loop);
  auto ragged = scf::IfOp::create(
      b, loop.getResultTypes(), b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt, last, end),
      /*addThenBlock=*/true, /*addElseBlock=*/true);
  loop.replaceAllUsesWith(ragged);
  b.setInsertionPointToEnd(ragged.elseBlock());
  scf::YieldOp::create(b, loop.getResults());
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), last);
  mapping.map(loop.getRegionIterArgs(), loop.getResults());
  b.setInsertionPointToEnd(ragged.thenBlock());
  for (Operation &op : *loop.getBody())
    b.clone(op, mapping);

  loop.setUpperBound(last);
  for (BlockOp block : blocks)
    eraseBounds(block,
                [&](auto &bound) { return holdsInWholeIterations(loop, end, block, bound); });
}

struct PeelLoops : impl::PeelLoopsBase<PeelLoops> {
  void runOnOperation() override {
    if (isEnabled(getOperation(), Feature::Peeling))
      getOperation().walk(peel);
  }
};

} // namespace
} // namespace heddle::tile
