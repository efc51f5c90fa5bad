#include "compiler/tile/transforms/RunAhead.h"

#include "compiler/tile/analysis/Aliasing.h"

namespace heddle::tile {

BlockArgument carry(scf::ForOp &loop, Value initial) {
  IRRewriter rewriter(loop.getContext());
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalIterOperands(rewriter, initial, false));
  return loop.getRegionIterArgs().back();
}

void passOn(BlockArgument carried, Value next) {
  assert(carried.getArgNumber() > 0 && "the first argument is the induction variable");
  carried.getOwner()->getTerminator()->setOperand(carried.getArgNumber() - 1, next);
}

Value runsAtAll(ImplicitLocOpBuilder &b, scf::ForOp loop) {
  auto below = loop.getUnsignedCmp() ? arith::CmpIPredicate::ult : arith::CmpIPredicate::slt;
  return arith::CmpIOp::create(b, below, loop.getLowerBound(), loop.getUpperBound());
}

LoadOp onlyIf(LoadOp load, Value condition) {
  ImplicitLocOpBuilder b(load.getLoc(), load);
  Value mask = SplatOp::create(b, load.getType().clone(b.getI1Type()), condition);
  load.getMaskMutable().assign(load.getMask() ? arith::AndIOp::create(b, mask, load.getMask())
                                              : mask);
  return load;
}

Value RunAhead::steps(int count) {
  Value factor = arith::ConstantOp::create(b, b.getIntegerAttr(loop.getStep().getType(), count));
  return b.createOrFold<arith::MulIOp>(loop.getStep(), factor);
}

/// Whether `count` more iterations follow one that runs. The difference cannot overflow.
Value RunAhead::hasIterations(Value iteration, int count) {
  // With a step of one the sum cannot either, and this is the loop's own test.
  if (count == 1 && matchPattern(loop.getStep(), m_One()) && !loop.getUnsignedCmp())
    return arith::CmpIOp::create(b, arith::CmpIPredicate::slt,
                                 arith::AddIOp::create(b, iteration, loop.getStep()),
                                 loop.getUpperBound());
  Value left = arith::SubIOp::create(b, loop.getUpperBound(), iteration);
  return arith::CmpIOp::create(b, arith::CmpIPredicate::ugt, left, steps(count));
}

/// Returns the state for the iteration after.
SmallVector<Value> RunAhead::issue(Value iteration, int ahead, ValueRange state, Value exists,
                                   Start start) {
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), b.createOrFold<arith::AddIOp>(iteration, steps(ahead)));
  for (auto [number, value] : llvm::zip(lookahead.carried, state))
    mapping.map(loop.getRegionIterArg(number), value);
  for (Operation *op : lookahead.ops)
    if (auto load = dyn_cast<LoadOp>(b.clone(*op, mapping))) {
      onlyIf(load, exists);
      // A copy before the loop has no iteration to run ahead of.
      if (load->getBlock() != loop.getBody())
        load->removeAttr(prefetchAttr);
    }
  start(mapping, exists);
  return llvm::map_to_vector(lookahead.carried, [&](unsigned number) {
    return mapping.lookupOrDefault(loop.getYieldedValues()[number]);
  });
}

void RunAhead::prime(Start start) {
  b.setInsertionPoint(loop);
  SmallVector<Value> state = llvm::map_to_vector(
      lookahead.carried, [&](unsigned number) -> Value { return loop.getInitArgs()[number]; });
  Value first = loop.getLowerBound(), runs = runsAtAll(b, loop);
  for (int ahead = 0; ahead < distance; ++ahead) {
    Value exists = ahead ? arith::AndIOp::create(b, runs, hasIterations(first, ahead)) : runs;
    state = issue(first, ahead, state, exists, start);
  }
  for (Value value : state)
    carry(loop, value);
  llvm::append_range(carried, loop.getRegionIterArgs().take_back(state.size()));
  b.setInsertionPoint(loop);
}

void RunAhead::advance(Start start) {
  Value now = loop.getInductionVar();
  SmallVector<Value> next =
      issue(now, distance, ArrayRef(carried), hasIterations(now, distance), start);
  for (auto [argument, value] : llvm::zip(carried, next))
    passOn(argument, value);
}

bool readsLastingBuffers(DotOp dot, scf::ForOp loop) {
  return llvm::all_of(dot->getOperands(), [&](Value operand) {
    return (operand == dot.getC() && operand != dot.getA()) ||
           (isa<BufferType>(operand.getType()) &&
            loop.isDefinedOutsideOfLoop(allocationOf(operand)));
  });
}

bool keepDotsInFlight(scf::ForOp loop) {
  SmallVector<DotWaitOp> waits = collectOps<DotWaitOp>(loop);
  auto onlyAccumulates = [&](DotWaitOp wait) {
    auto dot = wait.getSource().getDefiningOp<DotOp>();
    auto accumulator = dot ? dyn_cast<BlockArgument>(dot.getC()) : nullptr;
    return accumulator && accumulator.getOwner() == loop.getBody() && accumulator.hasOneUse() &&
           wait->hasOneUse() && readsLastingBuffers(dot, loop) &&
           loop.getTiedLoopYieldedValue(accumulator)->get() == wait.getResult();
  };
  if (waits.empty() || !llvm::all_of(waits, onlyAccumulates))
    return false;
  ImplicitLocOpBuilder b(loop.getLoc(), loop->getNextNode());
  for (DotWaitOp wait : waits) {
    wait.setPending(waits.size());
    wait->moveBefore(loop.getBody()->getTerminator());
    Value accumulator = loop.getResult(wait->use_begin()->getOperandNumber());
    auto buffers =
        llvm::map_to_vector(wait.getBuffers(), [](Value v) -> Value { return allocationOf(v); });
    auto last = DotWaitOp::create(b, accumulator.getType(), accumulator, buffers, /*pending=*/0);
    accumulator.replaceAllUsesExcept(last, last);
  }
  return true;
}

} // namespace heddle::tile
