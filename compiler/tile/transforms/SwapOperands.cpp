#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/transforms/DotLayout.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_SWAPOPERANDS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// A warpgroup MMA takes A from registers, but B only from shared memory.
bool gainsBySwap(DotOp op) {
  std::optional<MatrixInput> input = matrixInputOf(op);
  const MatrixInstruction *group =
      input ? chipOf(op).findMatrixInstruction(*input, /*group=*/true) : nullptr;
  if (!group || !group->readsTransposed || op.getEngine() || op.getType().getRank() != 2 ||
      !op.getScales().empty())
    return false;
  DotSpace space(op);
  int groups = numWarpsOf(op) >> group->groupWarps.size();
  // With fewer rows, an MMA in tensor memory runs at half its rate.
  constexpr int64_t fullRows = 128;
  if (group->usesTensorMemory && (!isEnabled(op, Feature::TensorMemory) ||
                                  space.extent(DimN) < std::min(space.extent(DimM), fullRows)))
    return false;
  return groups > 0 && space.extent(DimN) >= group->m * groups && space.extent(DimM) >= group->n &&
         isDecodedInLoop(op.getB()) && !isDecodedInLoop(op.getA());
}

struct SwapOperands : impl::SwapOperandsBase<SwapOperands> {
  void runOnOperation() override {
    if (!isEnabled(getOperation(), Feature::SwappedOperands))
      return;
    DenseSet<Operation *> chained = findChainedDots(getOperation());
    getOperation().walk([&](DotOp op) {
      // Another dot on the same tiles would want them the other way round.
      auto isOther = [&](DotOp other) { return WalkResult(failure(other != op)); };
      if (chained.contains(op) || !gainsBySwap(op) ||
          op->getBlock()->walk(isOther).wasInterrupted())
        return;
      op.emitRemark("the dot is transposed, so that its computed operand stays in registers");
      ImplicitLocOpBuilder b(op.getLoc(), op);
      auto turn = [&](Value tile) -> Value { return TransposeOp::create(b, tile, ArrayRef{1, 0}); };
      op->setOperands({turn(op.getB()), turn(op.getA()), turn(op.getC())});
      op.getResult().setType(op.getC().getType());
      b.setInsertionPointAfter(op);
      Value result = turn(op);
      op.getResult().replaceAllUsesExcept(result, result.getDefiningOp());
    });
  }
};

} // namespace
} // namespace heddle::tile
