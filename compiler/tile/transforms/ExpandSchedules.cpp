#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/RunAhead.h"

namespace heddle::tile {
#define GEN_PASS_DEF_EXPANDSCHEDULES
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

void startCopy(ImplicitLocOpBuilder &b, ProduceOp produce, Value buffer, const IRMapping &mapping,
               Value enabled) {
  Value mask = produce.getMask() ? mapping.lookupOrDefault(produce.getMask()) : nullptr;
  auto copy = AsyncCopyOp::create(
      b, produce.getLoc(), buffer, mapping.lookupOrDefault(produce.getAddress()), mask, enabled,
      produce.getTile(), produce.getRunAttr(), produce.getCaching(), produce.getEviction());
  copy->setDiscardableAttrs(produce->getDiscardableAttrDictionary());
}

/// The first and the last op of the loop's body that use a stage.
std::pair<Operation *, Operation *> lifeOf(ProduceOp produce) {
  SmallVector<Operation *> users = usersOfBuffer(produce);
  auto readers = llvm::make_filter_range(users, std::not_fn(llvm::IsaPred<ViewOp>));
  return {firstHolding(produce->getBlock(), readers), lastHolding(produce, users)};
}

SmallVector<Value> ringsOf(ArrayRef<ProduceOp> produces) {
  return llvm::map_to_vector(produces, [](ProduceOp each) -> Value { return each.getRing(); });
}

/// Nothing runs ahead in a buffer that lasts only one iteration.
void copyInPlace(ProduceOp produce) {
  ImplicitLocOpBuilder b(produce.getLoc(), produce);
  startCopy(b, produce, produce.getRing(), {}, /*enabled=*/nullptr);
  AsyncCommitOp::create(b);
  // The iteration's other copies start before this one is awaited.
  b.setInsertionPoint(lifeOf(produce).first);
  AsyncWaitOp::create(b, produce.getRing(), 0);
  replaceOp(produce, produce.getRing());
}

/// Refills each buffer as soon as its last reader is done, so in attention the keys come during the
/// softmax, and the values during the next scores. The ordinary barriers serve.
void refillEarly(scf::ForOp &loop, ArrayRef<ProduceOp> produces, const Lookahead &lookahead) {
  struct Group {
    Operation *first, *last;
    SmallVector<ProduceOp> produces;
  };
  SmallVector<ProduceOp> byLastUse(produces);
  std::ranges::stable_sort(byLastUse, [](ProduceOp x, ProduceOp y) {
    return lifeOf(x).second->isBeforeInBlock(lifeOf(y).second);
  });
  // A group costs two barriers, which only an exchange between warps is slow enough to repay.
  auto areClose = [](Operation *from, Operation *to) {
    return llvm::none_of(llvm::make_range(from->getIterator(), to->getIterator()),
                         llvm::IsaPred<SharedStoreOp, ReduceOp>);
  };
  SmallVector<Group> groups;
  for (ProduceOp produce : byLastUse) {
    auto [first, last] = lifeOf(produce);
    if (groups.empty() || !areClose(groups.back().last, last))
      groups.push_back({first});
    Group &group = groups.back();
    group.first = first->isBeforeInBlock(group.first) ? first : group.first;
    group.last = last;
    group.produces.push_back(produce);
  }

  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  for (auto [index, group] : llvm::enumerate(groups)) {
    // Since this group's copies, the later groups have started theirs, and those already done.
    size_t pending = groups.size() - 1 - index +
                     llvm::count_if(groups, [first = group.first](const Group &other) {
                       return other.last->isBeforeInBlock(first);
                     });
    b.setInsertionPoint(group.first);
    AsyncWaitOp::create(b, ringsOf(group.produces), pending);
  }
  auto start = [&](const Group &group, const IRMapping &mapping, Value exists) {
    for (ProduceOp produce : group.produces)
      startCopy(b, produce, produce.getRing(), mapping, exists);
    AsyncCommitOp::create(b);
  };
  RunAhead ahead(b, loop, lookahead, /*distance=*/1);
  ahead.prime([&](IRMapping &mapping, Value exists) {
    for (const Group &group : groups)
      start(group, mapping, exists);
  });
  b.setInsertionPointAfter(groups[0].last);
  ahead.advance([&](IRMapping &mapping, Value exists) {
    for (const Group &group : groups) {
      if (&group != &groups[0])
        b.setInsertionPointAfter(group.last);
      start(group, mapping, exists);
    }
  });
  b.setInsertionPointAfter(loop);
  AsyncWaitOp::create(b, ringsOf(produces), 0);
  for (ProduceOp produce : produces)
    replaceOp(produce, produce.getRing());
}

/// Copies start while an asynchronous dot runs, if there is one. A dot that stays in
/// flight reads the previous stage until the next has started, so that takes a second barrier.
void moveToRefillPoint(ImplicitLocOpBuilder &b, scf::ForOp loop) {
  if (isEnabled(loop, Feature::Overlap) && loop.getOps<ReleaseOp>().empty() &&
      keepDotsInFlight(loop)) {
    b.setInsertionPoint(loop.getBody()->getTerminator());
    BarrierOp::create(b);
  } else if (auto waits = loop.getOps<DotWaitOp>(); !waits.empty()) {
    b.setInsertionPoint(*waits.begin());
  }
}

/// A loop with thin dots, or none, waits for memory. So it gains by refilling each stage as soon as
/// it has been read, which takes a second barrier but leaves no stage idle.
bool refillsAtOnce(scf::ForOp loop, int stages) {
  // A ring that has given up a stage has more to gain.
  int64_t thinSide = stages < numStagesOf(loop) ? 64 : 32;
  auto isBusy = [&](DotOp dot) {
    DotSpace space(dot);
    return isGroupDot(dot) || std::min(space.extent(DimM), space.extent(DimN)) > thinSide;
  };
  return chipOf(loop).asyncCopies == AsyncCopies::Anywhere && !anyOp(loop, isBusy);
}

void rotate(scf::ForOp &loop, MutableArrayRef<ProduceOp> produces, const Lookahead &lookahead) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  int stages = stagesOf(produces[0].getRing());
  assert(stages > 1 && "a ring of one stage has nothing to rotate");
  auto index = [&](int value) -> Value { return arith::ConstantIntOp::create(b, value, 32); };
  auto startCopies = [&](Value stage, const IRMapping &mapping, Value enabled) {
    for (ProduceOp produce : produces)
      startCopy(b, produce, stageOf(b, produce.getRing(), stage), mapping, enabled);
    AsyncCommitOp::create(b);
  };
  Operation *lastReader = nullptr;
  for (ProduceOp produce : refillsAtOnce(loop, stages) ? produces : MutableArrayRef<ProduceOp>())
    if (Operation *own = lifeOf(produce).second; !lastReader || lastReader->isBeforeInBlock(own))
      lastReader = own;
  int distance = lastReader ? stages : stages - 1;
  Value zero = index(0), last = index(stages - 1);
  size_t known = loop.getNumResults();
  carry(loop, zero);
  carry(loop, last);
  RunAhead ahead(b, loop, lookahead, distance);
  int filled = 0;
  ahead.prime(
      [&](IRMapping &mapping, Value exists) { startCopies(index(filled++), mapping, exists); });
  BlockArgument current = loop.getRegionIterArg(known), previous = loop.getRegionIterArg(known + 1);

  // This barrier shows the current stage to all, and shows that all have left the previous one.
  b.setInsertionPointToStart(loop.getBody());
  SmallVector<Value> consumed;
  for (ProduceOp produce : produces)
    produce.replaceAllUsesWith(consumed.emplace_back(stageOf(b, produce.getRing(), current)));
  AsyncWaitOp::create(b, consumed, distance - 1);
  BarrierOp::create(b);

  Operation *after = loop->getNextNode();
  if (lastReader) {
    b.setInsertionPointAfter(lastReader);
    BarrierOp::create(b);
  } else {
    moveToRefillPoint(b, loop);
  }
  Value other = stages == 2 ? Value(arith::XOrIOp::create(b, current, last)) : previous;
  Value refilled = lastReader ? current : other;
  ahead.advance([&](IRMapping &mapping, Value exists) { startCopies(refilled, mapping, exists); });
  if (stages == 2) {
    passOn(current, other);
  } else {
    Value following = arith::AddIOp::create(b, current, index(1));
    Value wraps = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, following, index(stages));
    passOn(current, arith::SelectOp::create(b, wraps, zero, following));
    passOn(previous, current);
  }
  b.setInsertionPoint(after);
  AsyncWaitOp::create(b, ringsOf(produces), 0);
  for (ProduceOp produce : produces)
    produce.erase();
}

/// Without a producer, the leader fills each stage some iterations ahead.
void advanceChannels(scf::ForOp &loop) {
  SmallVector<Operation *> fills;
  SmallVector<Value> windows;
  int stages = INT_MAX;
  for (ReserveOp reserve : loop.getOps<ReserveOp>())
    if (int count = stagesOf(reserve.getChannel()); count > 1) {
      stages = std::min(stages, count);
      llvm::append_range(fills, fillOf(reserve));
    }
  for (Operation *op : fills)
    if (auto load = dyn_cast<TmaLoadOp>(op))
      windows.push_back(load.getWindow());
  std::optional<Lookahead> lookahead = findLookahead(loop, windows);
  if (fills.empty() || !lookahead || !lookahead->passes(WriteOrder(loop)))
    return;

  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto fill = [&](IRMapping &mapping, Value exists) {
    auto branch = scf::IfOp::create(b, exists, /*withElseRegion=*/false);
    OpBuilder inside(branch.thenYield());
    for (Operation *op : fills)
      inside.clone(*op, mapping);
  };
  RunAhead ahead(b, loop, *lookahead, stages - 1);
  ahead.prime(fill);
  // A fill takes the previous iteration's stage, so it must follow that stage's release.
  b.setInsertionPointToStart(loop.getBody());
  for (ReleaseOp release : loop.getOps<ReleaseOp>())
    if (isa<BlockArgument>(release.getIndex()))
      b.setInsertionPointAfter(release);
  ahead.advance(fill);
  for (Operation *op : llvm::reverse(fills))
    op->erase();
}

LogicalResult advanceRings(scf::ForOp &loop) {
  auto produces = llvm::to_vector(loop.getOps<ProduceOp>());
  if (produces.empty())
    return success();
  SmallVector<Value> operands;
  for (ProduceOp produce : produces)
    llvm::append_range(operands, produce->getOperands().drop_front());
  std::optional<Lookahead> lookahead = findLookahead(loop, operands);
  if (!lookahead)
    return loop.emitError("a ring's addresses depend on the loop's results");
  if (stagesOf(produces[0].getRing()) > 1)
    rotate(loop, produces, *lookahead);
  else if (loop.isDefinedOutsideOfLoop(produces[0].getRing()) &&
           isEnabled(loop, Feature::Prefetching) &&
           chipOf(loop).asyncCopies == AsyncCopies::Anywhere)
    refillEarly(loop, produces, *lookahead);
  else
    llvm::for_each(produces, copyInPlace);
  return success();
}

struct ExpandSchedules : impl::ExpandSchedulesBase<ExpandSchedules> {
  void runOnOperation() override {
    bool hasProducer = bool(producerOf(getOperation()));
    getOperation().walk([&](scf::ForOp loop) {
      // Each step copies the loads of indices that it needs, and a later one moves those copies.
      prefetchLoads(loop);
      if (!hasProducer)
        advanceChannels(loop);
      if (failed(advanceRings(loop)))
        return signalPassFailure();
      while (prefetchLoads(loop))
        ;
    });
  }
};

} // namespace
} // namespace heddle::tile
