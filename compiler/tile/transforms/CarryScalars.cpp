#include "compiler/tile/transforms/Passes.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

namespace heddle::tile {
#define GEN_PASS_DEF_CARRYSCALARS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// Whether every element of a tile is the same scalar.
bool isUniform(Value tile) {
  SplatElementsAttr splat;
  return tile.getDefiningOp<SplatOp>() || matchPattern(tile, m_Constant(&splat));
}

Value scalarOf(ImplicitLocOpBuilder &b, Value uniform) {
  if (SplatElementsAttr splat; matchPattern(uniform, m_Constant(&splat)))
    return arith::ConstantOp::create(b, splat.getSplatValue<TypedAttr>());
  return uniform.getDefiningOp<SplatOp>().getScalar();
}

/// The additions of uniform tiles that lead from `start` to `value`, by their uniform operands.
std::optional<SmallVector<OpOperand *>> findSteps(Value start, Value value) {
  SmallVector<OpOperand *> steps;
  while (value != start) {
    Operation *add = value.getDefiningOp();
    if (!isa_and_nonnull<AddPtrOp, arith::AddIOp>(add))
      return std::nullopt;
    unsigned step = isUniform(add->getOperand(1)) || isa<AddPtrOp>(add) ? 1 : 0;
    if (!isUniform(add->getOperand(step)))
      return std::nullopt;
    steps.push_back(&add->getOpOperand(step));
    value = add->getOperand(1 - step);
  }
  return steps;
}

void carryScalar(scf::ForOp loop, unsigned index) {
  BlockArgument argument = loop.getRegionIterArg(index);
  OpOperand &yielded = *loop.getTiedLoopYieldedValue(argument),
            &init = *loop.getTiedLoopInit(argument);
  auto tile = dyn_cast<RankedTensorType>(argument.getType());
  auto steps = tile ? findSteps(argument, yielded.get()) : std::nullopt;
  if (!steps || steps->empty())
    return;

  // A pointer advances by bytes, in 64 bits. An integer advances, and wraps, in its own type.
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  bool isPointer = !tile.getElementType().isInteger();
  Type type = isPointer ? b.getI64Type() : tile.getElementType();
  Value start = init.get();
  init.set(arith::ConstantIntOp::create(b, type, 0));
  for (Value advance : {Value(argument), loop.getResult(index)}) {
    advance.setType(type);
    b.setInsertionPointAfterValue(advance);
    auto splat = SplatOp::create(b, tile.clone(type), advance);
    advance.replaceAllUsesExcept(isPointer ? Value(AddPtrOp::create(b, start, splat, 1))
                                           : arith::AddIOp::create(b, start, splat),
                                 splat);
  }

  b.setInsertionPoint(yielded.getOwner());
  Value next = argument;
  for (OpOperand *step : *steps) {
    Value amount = scalarOf(b, step->get());
    if (amount.getType() != type)
      amount = arith::ExtSIOp::create(b, type, amount);
    if (auto add = dyn_cast<AddPtrOp>(step->getOwner()))
      amount =
          arith::MulIOp::create(b, amount, arith::ConstantIntOp::create(b, type, add.getScale()));
    next = arith::AddIOp::create(b, next, amount);
  }
  yielded.set(next);
}

/// A persistent kernel often counts its tiles a second time, for its epilogue. If that counter
/// starts a step early and has the loop's step, the induction variable replaces it.
bool followInduction(scf::ForOp loop, BlockArgument counter) {
  auto next = loop.getTiedLoopYieldedValue(counter)->get().getDefiningOp<arith::AddIOp>();
  auto before = loop.getTiedLoopInit(counter)->get().getDefiningOp<arith::SubIOp>();
  if (!next || next.getLhs() != counter || next.getRhs() != loop.getStep() || !before ||
      before.getLhs() != loop.getLowerBound() || before.getRhs() != loop.getStep())
    return false;
  next.replaceAllUsesWith(loop.getInductionVar());
  return true;
}

struct CarryScalars : impl::CarryScalarsBase<CarryScalars> {
  void runOnOperation() override {
    bool hasTwins = false;
    // Inner loops come first, so that an outer loop sees one addition in place of each.
    getOperation().walk([&](scf::ForOp loop) {
      for (unsigned index = 0; index < loop.getNumResults(); ++index) {
        carryScalar(loop, index);
        hasTwins |= followInduction(loop, loop.getRegionIterArg(index));
      }
    });
    IRRewriter rewriter(&getContext());
    if (DominanceInfo dominance; hasTwins)
      eliminateCommonSubExpressions(rewriter, dominance, getOperation());
  }
};

} // namespace
} // namespace heddle::tile
