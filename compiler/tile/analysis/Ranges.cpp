#include "compiler/tile/analysis/Ranges.h"

namespace heddle::tile {

static bool isInteger(Type type) {
  return !isa<BlockType>(type) && getElementTypeOrSelf(type).isInteger();
}

ConstantIntRanges RangeAnalysis::of(Value value) const {
  auto found = ranges.find(value);
  return found != ranges.end()
             ? found->second
             : ConstantIntRanges::maxRange(getElementTypeOrSelf(value).getIntOrFloatBitWidth());
}

bool RangeAnalysis::visit(Operation *op) {
  if (auto loop = dyn_cast<scf::ForOp>(op);
      loop && !loop.getUnsignedCmp() && isInteger(loop.getStep().getType())) {
    APInt first = of(loop.getLowerBound()).smin(), end = of(loop.getUpperBound()).smax();
    if (first.slt(end))
      note(loop.getInductionVar(), ConstantIntRanges::fromSigned(first, end - 1));
  }
  if (op->getNumResults() != 1 || !isInteger(op->getResult(0).getType()) ||
      !llvm::all_of(op->getOperandTypes(), isInteger))
    return false;
  Value result = op->getResult(0);
  if (auto inferring = dyn_cast<InferIntRangeInterface>(op))
    inferring.inferResultRanges(
        llvm::map_to_vector(op->getOperands(), [&](Value v) { return of(v); }),
        [&](Value value, const ConstantIntRanges &range) { note(value, range); });
  else if (isa<SplatOp, ExtractOp, ReshapeOp, BroadcastOp, TransposeOp>(op))
    note(result, of(op->getOperand(0)));
  else if (isa<ProgramIdOp, NumProgramsOp>(op))
    note(result, upTo(32, INT32_MAX));
  else if (isa<IotaOp>(op))
    note(result, upTo(32, tileOf(result).getNumElements() - 1));
  return true;
}

} // namespace heddle::tile
