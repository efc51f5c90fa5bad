#include "compiler/tile/analysis/Alignment.h"
#include "compiler/tile/analysis/Ranges.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"

#include "mlir/Interfaces/Utils/InferIntRangeCommon.h"

namespace heddle::tile {
#define GEN_PASS_DEF_SIMPLIFYRANGES
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

using namespace arith;

/// Whether `part` is among the nearest terms of a chain of ops of one kind.
bool hasTerm(Value whole, Value part, OperationName kind, int depth = 3) {
  Operation *op = whole.getDefiningOp();
  return whole == part || (depth > 0 && op && op->getName() == kind &&
                           llvm::any_of(op->getOperands(), [&](Value operand) {
                             return hasTerm(operand, part, kind, depth - 1);
                           }));
}

/// `(a & b) & (a & c)` is `(a & b) & c`, and so for `|`. LLVM finds that too, but on a chain of
/// them it takes quadratic time.
void dropRepeatedTerm(Operation *op) {
  for (unsigned side : {1, 0}) {
    Operation *inner = op->getOperand(side).getDefiningOp();
    for (unsigned term = 0; inner && inner->getName() == op->getName() && term < 2; ++term)
      if (hasTerm(op->getOperand(1 - side), inner->getOperand(term), op->getName()))
        return op->setOperand(side, inner->getOperand(1 - term));
  }
}

class Simplifier : RangeAnalysis {
public:
  void rewrite(Operation *op) {
    if (auto block = dyn_cast<BlockOp>(op))
      return dropBoundsThatHold(block);
    if (auto access = dyn_cast<AccessInterface>(op);
        access && access.getMask() && of(access.getMask()).umin().isOne())
      access.getMaskMutable().clear();
    if (isa<AndIOp, OrIOp>(op))
      dropRepeatedTerm(op);
    if (Value simpler = visit(op) ? simplify(op) : Value()) {
      note(simpler, of(op->getResult(0)));
      op->getResult(0).replaceAllUsesWith(simpler);
    }
  }

private:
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
    if ((of(x).smin().isNegative() && !op->hasAttr(naturalDividendAttr)) ||
        of(y).smin().isNegative())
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
};

struct SimplifyRanges : impl::SimplifyRangesBase<SimplifyRanges> {
  void runOnOperation() override {
    Simplifier simplifier;
    if (isEnabled(getOperation(), Feature::Ranges))
      getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) { simplifier.rewrite(op); });
  }
};

} // namespace
} // namespace heddle::tile
