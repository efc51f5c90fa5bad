#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"

#include "mlir/Interfaces/Utils/InferIntRangeCommon.h"

namespace heddle::tile {
#define GEN_PASS_DEF_SIMPLIFYRANGES
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

using namespace arith;

bool isInteger(Type type) {
  return !isa<BlockType>(type) && getElementTypeOrSelf(type).isInteger();
}

/// One pass in program order, in which a carried value may be anything. Upstream's ops say what
/// they make of their operands' ranges.
class Simplifier {
public:
  void visit(Operation *op) {
    if (auto block = dyn_cast<BlockOp>(op))
      return dropBoundsThatHold(block);
    if (auto loop = dyn_cast<scf::ForOp>(op);
        loop && !loop.getUnsignedCmp() && isInteger(loop.getStep().getType())) {
      APInt first = of(loop.getLowerBound()).smin(), end = of(loop.getUpperBound()).smax();
      if (first.slt(end))
        ranges.try_emplace(loop.getInductionVar(), ConstantIntRanges::fromSigned(first, end - 1));
    }
    if (op->getNumResults() != 1 || !isInteger(op->getResult(0).getType()) ||
        !llvm::all_of(op->getOperandTypes(), isInteger))
      return;
    infer(op);
    if (Value simpler = simplify(op)) {
      ranges.try_emplace(simpler, of(op->getResult(0)));
      op->getResult(0).replaceAllUsesWith(simpler);
    }
  }

private:
  ConstantIntRanges of(Value value) const {
    auto found = ranges.find(value);
    return found != ranges.end()
               ? found->second
               : ConstantIntRanges::maxRange(getElementTypeOrSelf(value).getIntOrFloatBitWidth());
  }

  static ConstantIntRanges upTo(unsigned width, int64_t last) {
    return ConstantIntRanges::fromUnsigned(APInt(width, 0), APInt(width, last));
  }

  void infer(Operation *op) {
    Value result = op->getResult(0);
    auto set = [&](Value value, const ConstantIntRanges &range) {
      ranges.try_emplace(value, range);
    };
    if (auto inferring = dyn_cast<InferIntRangeInterface>(op))
      inferring.inferResultRanges(
          llvm::map_to_vector(op->getOperands(), [&](Value v) { return of(v); }), set);
    else if (isa<SplatOp, ExtractOp, ReshapeOp, BroadcastOp, TransposeOp>(op))
      set(result, of(op->getOperand(0)));
    else if (isa<ProgramIdOp, NumProgramsOp>(op))
      set(result, upTo(32, INT32_MAX));
    else if (isa<IotaOp>(op))
      set(result, upTo(32, tileOf(result).getNumElements() - 1));
  }

  Value simplify(Operation *op) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    Type type = op->getResult(0).getType();
    if (std::optional<APInt> truth = of(op->getResult(0)).getConstantValue();
        truth && isa<CmpIOp>(op))
      return ConstantOp::create(b, truth->isOne() ? b.getOneAttr(type) : b.getZeroAttr(type));
    if (!isa<DivSIOp, RemSIOp, DivUIOp, RemUIOp>(op))
      return {};
    Value x = op->getOperand(0), y = op->getOperand(1);
    bool divides = isa<DivSIOp, DivUIOp>(op);
    if (of(x).smin().isNegative() || of(y).smin().isNegative())
      return {};
    if (!divides && of(x).smax().slt(of(y).smin()))
      return x;
    // Division has no instruction. Its code is shorter without signs, and far shorter in 32 bits.
    bool narrows = elementBytes(type) > 4 && of(x).smax().isIntN(32) && of(y).smax().isIntN(32);
    if (!narrows && isa<DivUIOp, RemUIOp>(op))
      return {};
    Type narrow = tileOf(type) ? Type(tileOf(type).clone(b.getI32Type())) : b.getI32Type();
    if (narrows)
      for (Value *operand : {&x, &y})
        *operand = TruncIOp::create(b, narrow, *operand);
    Value result = divides ? Value(DivUIOp::create(b, x, y)) : RemUIOp::create(b, x, y);
    return narrows ? ExtUIOp::create(b, type, result) : result;
  }

  void dropBoundsThatHold(BlockOp op) {
    eraseBounds(op, [&](const BlockDescription::Bound &bound) {
      ConstantIntRanges first = of(bound.first);
      ConstantIntRanges positions = intrange::inferAdd(
          {first, upTo(first.smin().getBitWidth(), shapeOf(op).extent(bound.dim) - 1)});
      return intrange::evaluatePred(intrange::CmpPredicate(bound.predicate), positions,
                                    of(bound.limit)) == true;
    });
  }

  DenseMap<Value, ConstantIntRanges> ranges;
};

struct SimplifyRanges : impl::SimplifyRangesBase<SimplifyRanges> {
  void runOnOperation() override {
    Simplifier simplifier;
    if (isEnabled(getOperation(), Feature::Ranges))
      getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) { simplifier.visit(op); });
  }
};

} // namespace
} // namespace heddle::tile
