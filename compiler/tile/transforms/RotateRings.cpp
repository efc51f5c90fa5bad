#include "compiler/tile/ir/Channel.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/RunAhead.h"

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

/// Copies start while an asynchronous product runs, if there is one. A product that stays in
/// flight reads the previous stage until the next has started, so that takes a second barrier.
void moveToRefillPoint(ImplicitLocOpBuilder &b, scf::ForOp loop) {
  if (isEnabled(loop, Feature::Overlap) && loop.getOps<ReleaseOp>().empty() &&
      keepProductsInFlight(loop)) {
    b.setInsertionPoint(loop.getBody()->getTerminator());
    BarrierOp::create(b);
  } else if (auto waits = loop.getOps<DotWaitOp>(); !waits.empty()) {
    b.setInsertionPoint(*waits.begin());
  }
}

void rotate(scf::ForOp loop, MutableArrayRef<ProduceOp> produces, const Lookahead &lookahead) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  int stages = produces[0].getRing().getType().getStages();
  auto index = [&](int value) -> Value { return arith::ConstantIntOp::create(b, value, 32); };
  auto startCopies = [&](Value stage, const IRMapping &mapping, Value enabled) {
    for (ProduceOp produce : produces)
      startCopy(b, produce, StageOp::create(b, produce.getType(), produce.getRing(), stage),
                mapping, enabled);
    AsyncCommitOp::create(b);
  };
  Value zero = index(0), last = index(stages - 1);
  size_t known = loop.getNumResults();
  carry(loop, zero);
  carry(loop, last);
  RunAhead ahead(b, loop, lookahead, stages - 1);
  int filled = 0;
  ahead.prime(
      [&](IRMapping &mapping, Value exists) { startCopies(index(filled++), mapping, exists); });
  BlockArgument current = loop.getRegionIterArg(known), previous = loop.getRegionIterArg(known + 1);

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

  Operation *after = loop->getNextNode();
  moveToRefillPoint(b, loop);
  ahead.advance([&](IRMapping &mapping, Value exists) { startCopies(previous, mapping, exists); });
  Value following = arith::AddIOp::create(b, current, index(1));
  Value wraps = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, following, index(stages));
  passOn(current,
         stages == 2 ? previous : Value(arith::SelectOp::create(b, wraps, zero, following)));
  passOn(previous, current);
  for (ProduceOp produce : produces)
    produce.erase();
  b.setInsertionPoint(after);
  AsyncWaitOp::create(b, rings, 0);
}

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
        rotate(loop, produces, *lookahead);
    });
  }
};

} // namespace
} // namespace heddle::tile
