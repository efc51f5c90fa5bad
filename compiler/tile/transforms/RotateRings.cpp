#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/Lookahead.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_ROTATERINGS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

void startCopy(ImplicitLocOpBuilder &b, ProduceOp produce, Value buffer, const IRMapping &mapping,
               Value enabled) {
  Value mask = produce.getMask() ? mapping.lookupOrDefault(produce.getMask()) : nullptr;
  AsyncCopyOp::create(b, produce.getLoc(), buffer, mapping.lookupOrDefault(produce.getAddress()),
                      mask, enabled, produce.getTile(), produce.getRunAttr(), produce.getCaching(),
                      produce.getEviction());
}

/// With one stage nothing runs ahead, and the ordinary barriers serve.
void copyInPlace(ProduceOp produce) {
  ImplicitLocOpBuilder b(produce.getLoc(), produce);
  startCopy(b, produce, produce.getRing(), {}, /*enabled=*/nullptr);
  AsyncCommitOp::create(b);
  AsyncWaitOp::create(b, produce.getRing(), 0);
  produce.replaceAllUsesWith(produce.getRing());
  produce.erase();
}

/// The waits of the loop's group products, if every one of them only adds to a carried tile.
SmallVector<DotWaitOp> findDeferrableWaits(scf::ForOp loop) {
  SmallVector<DotWaitOp> waits;
  auto staysPut = [&](Value buffer) {
    return isa<BufferType>(buffer.getType()) && loop.isDefinedOutsideOfLoop(allocationOf(buffer));
  };
  WalkResult result = loop.walk([&](DotWaitOp wait) {
    auto dot = wait.getSource().getDefiningOp<DotOp>();
    auto sum = dot ? dyn_cast<BlockArgument>(dot.getC()) : nullptr;
    waits.push_back(wait);
    return WalkResult(success(sum && sum.getOwner() == loop.getBody() && sum.hasOneUse() &&
                              wait->hasOneUse() && staysPut(dot.getA()) && staysPut(dot.getB()) &&
                              loop.getTiedLoopYieldedValue(sum)->get() == wait.getResult()));
  });
  return result.wasInterrupted() ? SmallVector<DotWaitOp>() : waits;
}

class Rotation {
public:
  Rotation(scf::ForOp loop, ArrayRef<ProduceOp> produces, Lookahead lookahead)
      : b(loop.getLoc(), loop), loop(loop), produces(produces), lookahead(std::move(lookahead)),
        stages(this->produces[0].getRing().getType().getStages()) {}

  void run() {
    SmallVector<Value> inits = fillRings();
    inits.append({index(0), index(stages - 1)});
    IRRewriter rewriter(b.getContext());
    loop = cast<scf::ForOp>(*loop.replaceWithAdditionalIterOperands(rewriter, inits, false));
    ValueRange carried = loop.getRegionIterArgs().take_back(inits.size());
    Value current = carried[carried.size() - 2], previous = carried.back();
    SmallVector<DotWaitOp> deferred = findDeferrableWaits(loop);

    // This barrier shows the current stage to all, and shows that all have left the previous one.
    b.setInsertionPointToStart(loop.getBody());
    SmallVector<Value> consumed, rings;
    for (ProduceOp produce : produces) {
      rings.push_back(produce.getRing());
      consumed.push_back(StageOp::create(b, produce.getType(), produce.getRing(), current));
      produce.replaceAllUsesWith(consumed.back());
    }
    AsyncWaitOp::create(b, consumed, stages - 2);
    BarrierOp::create(b);

    moveToRefillPoint(deferred);
    Value ahead = offsetBy(loop.getInductionVar(), stages - 1);
    SmallVector<Value> next = issue(ahead, carried.drop_back(2), previous,
                                    hasIterations(loop.getInductionVar(), stages - 1));
    Value following = arith::AddIOp::create(b, current, index(1));
    Value wraps = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, following, index(stages));
    next.append({arith::SelectOp::create(b, wraps, index(0), following), current});
    Operation *yield = loop.getBody()->getTerminator();
    yield->setOperands(yield->getNumOperands() - next.size(), next.size(), next);
    for (ProduceOp produce : produces)
      produce.erase();

    b.setInsertionPointAfter(loop);
    for (DotWaitOp wait : deferred)
      finishProduct(wait);
    AsyncWaitOp::create(b, rings, 0);
  }

private:
  Value index(int value) { return arith::ConstantIntOp::create(b, value, 32); }

  Value steps(int count) {
    Value factor = arith::ConstantOp::create(b, b.getIntegerAttr(loop.getStep().getType(), count));
    return b.createOrFold<arith::MulIOp>(loop.getStep(), factor);
  }

  Value offsetBy(Value iteration, int count) {
    return b.createOrFold<arith::AddIOp>(iteration, steps(count));
  }

  /// Whether `count` more iterations follow one that runs. The difference cannot overflow.
  Value hasIterations(Value iteration, int count) {
    Value left = arith::SubIOp::create(b, loop.getUpperBound(), iteration);
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ugt, left, steps(count));
  }

  /// Starts one iteration's copies as a group, and returns the carried values for the next.
  SmallVector<Value> issue(Value iteration, ValueRange carried, Value stage, Value enabled) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), iteration);
    for (auto [number, value] : llvm::zip(lookahead.carried, carried))
      mapping.map(loop.getRegionIterArg(number), value);
    for (Operation *op : lookahead.ops)
      if (auto load = dyn_cast<LoadOp>(b.clone(*op, mapping))) {
        ImplicitLocOpBuilder before(load.getLoc(), load);
        Value mask = SplatOp::create(before, load.getType().clone(b.getI1Type()), enabled);
        load.getMaskMutable().assign(
            load.getMask() ? arith::AndIOp::create(before, mask, load.getMask()) : mask);
      }
    for (ProduceOp produce : produces)
      startCopy(b, produce, StageOp::create(b, produce.getType(), produce.getRing(), stage),
                mapping, enabled);
    AsyncCommitOp::create(b);
    return llvm::map_to_vector(lookahead.carried, [&](unsigned number) {
      return mapping.lookupOrDefault(loop.getYieldedValues()[number]);
    });
  }

  SmallVector<Value> fillRings() {
    SmallVector<Value> carried = llvm::map_to_vector(
        lookahead.carried, [&](unsigned number) -> Value { return loop.getInitArgs()[number]; });
    Value first = loop.getLowerBound();
    auto below = loop.getUnsignedCmp() ? arith::CmpIPredicate::ult : arith::CmpIPredicate::slt;
    Value runs = arith::CmpIOp::create(b, below, first, loop.getUpperBound());
    for (int stage = 0; stage < stages - 1; ++stage) {
      Value enabled = stage ? arith::AndIOp::create(b, runs, hasIterations(first, stage)) : runs;
      carried = issue(offsetBy(first, stage), carried, index(stage), enabled);
    }
    return carried;
  }

  /// Copies start while an asynchronous product runs, if there is one. A product that stays in
  /// flight reads the previous stage until the next has started, so that takes a second barrier.
  void moveToRefillPoint(ArrayRef<DotWaitOp> deferred) {
    Operation *yield = loop.getBody()->getTerminator();
    if (deferred.empty()) {
      if (auto waits = loop.getOps<DotWaitOp>(); !waits.empty())
        b.setInsertionPoint(*waits.begin());
      return;
    }
    for (DotWaitOp wait : deferred) {
      wait.setPending(deferred.size());
      wait->moveBefore(yield);
    }
    b.setInsertionPoint(yield);
    BarrierOp::create(b);
  }

  void finishProduct(DotWaitOp wait) {
    Value sum = loop.getResult(wait->use_begin()->getOperandNumber());
    auto buffers =
        llvm::map_to_vector(wait.getBuffers(), [](Value v) -> Value { return allocationOf(v); });
    auto last = DotWaitOp::create(b, sum.getType(), sum, buffers, /*pending=*/0);
    sum.replaceAllUsesExcept(last, last);
  }

  ImplicitLocOpBuilder b;
  scf::ForOp loop;
  SmallVector<ProduceOp> produces;
  Lookahead lookahead;
  int stages;
};

struct RotateRings : impl::RotateRingsBase<RotateRings> {
  void runOnOperation() override {
    getOperation().walk([&](scf::ForOp loop) {
      auto produces = llvm::to_vector(loop.getOps<ProduceOp>());
      if (produces.empty())
        return;
      auto lookahead =
          findLookahead(loop, SmallVector<AccessInterface>(produces.begin(), produces.end()));
      if (!lookahead) {
        loop.emitError("a ring's addresses depend on the loop's results");
        return signalPassFailure();
      }
      if (produces[0].getRing().getType().getStages() == 1)
        llvm::for_each(produces, copyInPlace);
      else
        Rotation(loop, produces, *lookahead).run();
    });
  }
};

} // namespace
} // namespace heddle::tile
