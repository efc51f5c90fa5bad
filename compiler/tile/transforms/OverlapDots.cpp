#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/Pressure.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/RunAhead.h"

#include "mlir/Analysis/SliceAnalysis.h"

namespace heddle::tile {
#define GEN_PASS_DEF_OVERLAPDOTS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// A dot that stays in flight reads its stage for one more iteration.
void releaseLate(scf::ForOp loop) {
  auto releases = llvm::to_vector(loop.getOps<ReleaseOp>());
  auto hasSpare = [](ReleaseOp release) { return stagesOf(release.getChannel()) > 1; };
  Operation *after = loop->getNextNode();
  if (!llvm::all_of(releases, hasSpare) || !keepDotsInFlight(loop))
    return;
  loop.emitRemark("each dot runs until the next has started");
  for (ReleaseOp release : releases) {
    ImplicitLocOpBuilder b(release.getLoc(), loop);
    BlockArgument previous = carry(loop, arith::ConstantIntOp::create(b, -1, 32));
    passOn(previous, release.getIndex());
    release.getIndexMutable().assign(previous);
    release->moveBefore(loop.getBody()->getTerminator());
    b.setInsertionPoint(after);
    cast<ReleaseOp>(b.clone(*release)).getIndexMutable().assign(loop.getResults().back());
  }
}

/// A loop in the shape of attention: a first dot, work on its result, and a second dot that adds
/// that to a carried accumulator. Each iteration's second dot is put off until the next iteration's
/// first has started, so that the work between them runs beside it.
class AttentionLoop {
public:
  explicit AttentionLoop(scf::ForOp loop) : loop(loop), b(loop.getLoc(), loop) {}

  bool match() {
    auto waits = llvm::to_vector(loop.getOps<DotWaitOp>());
    if (collectOps<DotOp>(loop).size() != 2 || waits.size() != 2 || !waits[1]->hasOneUse() ||
        *waits[1]->user_begin() != loop.getBody()->getTerminator())
      return false;
    std::tie(firstWait, secondWait) = std::pair(waits[0], waits[1]);
    first = firstWait.getSource().getDefiningOp<DotOp>();
    second = secondWait.getSource().getDefiningOp<DotOp>();
    slot = secondWait->use_begin()->getOperandNumber();
    return first && second && !isa<BufferType>(second.getA().getType()) && findTail() &&
           findLateWork();
  }

  int registers() { return registersNeeded(loop) + registersOf(second.getA()); }
  /// With shorter dots, the turns cost more than the order gains.
  bool canTakeTurns() {
    constexpr int64_t leastWork = 128 * 128;
    return readsLastingBuffers(first, loop) && tileOf(first.getB()).getNumElements() >= leastWork;
  }

  /// Whether the work between the dots takes longer than they do, as for a head size of 64.
  bool isLight() {
    constexpr int64_t mostTerms = 128;
    return tileOf(first.getB()).getDimSize(0) + second.getType().getDimSize(1) <= mostTerms;
  }

  void apply(bool takesTurns) {
    auto branch =
        scf::IfOp::create(b, loop.getResultTypes(), runsAtAll(b, loop), /*withElseRegion=*/true);
    loop.replaceAllUsesWith(branch);
    b.setInsertionPointToEnd(branch.elseBlock());
    scf::YieldOp::create(b, loop.getInitArgs());
    loop->moveBefore(branch.thenBlock(), branch.thenBlock()->end());
    b.setInsertionPoint(loop);

    // The accumulator's slot now carries what the second dot adds to, and new ones its operands.
    passOn(loop.getRegionIterArg(slot), second.getC());
    IRMapping peeled = peelFirstIteration();
    for (Value input : {second.getA(), Value(receive)}) {
      BlockArgument previous = carry(loop, peeled.lookupOrDefault(input));
      input.replaceUsesWithIf(
          previous, [&](OpOperand &use) { return llvm::is_contained(tail, use.getOwner()); });
      passOn(previous, input);
    }
    BlockArgument accumulator = loop.getRegionIterArg(slot);
    accumulator.replaceAllUsesWith(secondWait);
    second.getCMutable().assign(accumulator);
    reorder(takesTurns);

    b.setInsertionPointAfter(loop);
    IRMapping last;
    last.map(loop.getRegionIterArgs(), loop.getResults());
    for (Operation *op : tail)
      b.clone(*op, last);
    SmallVector<Value> results = loop.getResults().drop_back(2);
    results[slot] = last.lookup(secondWait.getResult());
    scf::YieldOp::create(b, results);
  }

private:
  /// Finds the *tail*: what uses the second dot's stage, which nothing else may read. The wait for
  /// that stage stays in its iteration, since its branch keeps `ptxas` from moving the wait for the
  /// second dot up, past the work that should overlap it.
  bool findTail() {
    receive = arrivalOf(second.getB());
    if (!receive || receive->getParentOp() != loop || stagesOf(receive.getChannel()) < 2)
      return false;
    SmallVector<Operation *> users = usersOfBuffer(receive);
    for (Operation &op : *loop.getBody())
      if (llvm::is_contained(users, &op))
        tail.push_back(&op);
    return tail.size() == users.size() && llvm::all_of(users, [&](Operation *op) {
             return op == second || op == secondWait || isa<StageOp, ViewOp, ReleaseOp>(op);
           });
  }

  /// What reads the accumulator has to wait for the second dot, and so should what overwrites its
  /// operand.
  bool findLateWork() {
    auto follows = [&](Operation *op) { return op != second && op != &loop.getBody()->back(); };
    getForwardSlice(loop.getRegionIterArg(slot), &late, ForwardSliceOptions(follows));
    Operation *cast = second.getA().getDefiningOp();
    if (!cast || cast->getParentOp() != loop)
      return false;
    if (cast->hasOneUse() && isPure(cast))
      late.insert(cast);
    return llvm::all_of(late, [&](Operation *op) {
      return op->getParentOp() == loop && isPure(op) && !isa<DotOp>(op);
    });
  }

  IRMapping peelFirstIteration() {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), loop.getLowerBound());
    mapping.map(loop.getRegionIterArgs(), loop.getInitArgs());
    for (Operation &op : loop.getBody()->without_terminator())
      if (!llvm::is_contained(tail, &op))
        b.clone(op, mapping)->removeAttr(prefetchAttr);
    loop.getInitArgsMutable().assign(llvm::map_to_vector(
        loop.getYieldedValues(), [&](Value v) { return mapping.lookupOrDefault(v); }));
    loop.setLowerBound(arith::AddIOp::create(b, loop.getLowerBound(), loop.getStep()));
    return mapping;
  }

  void reorder(bool takesTurns) {
    Operation *yield = loop.getBody()->getTerminator();
    receive->moveBefore(yield);
    for (Operation *op : tail)
      op->moveBefore(op == second ? firstWait : (isa<DotWaitOp, ReleaseOp>(op) ? yield : first));
    firstWait.setPending(1);
    for (Operation &op : llvm::make_early_inc_range(
             llvm::make_range(loop.getBody()->begin(), secondWait->getIterator())))
      if (late.contains(&op))
        op.moveBefore(yield);
    if (!takesTurns)
      return;
    b.setInsertionPoint(first);
    TakeTurnOp::create(b);
    b.setInsertionPoint(firstWait);
    PassTurnOp::create(b);
  }

  scf::ForOp loop;
  ImplicitLocOpBuilder b;
  DotOp first, second;
  ReceiveOp receive;
  DotWaitOp firstWait, secondWait;
  unsigned slot = 0;
  SmallVector<Operation *> tail;
  SetVector<Operation *> late;
};

/// Two iterations leave too little to overlap to be worth a copy of the body.
bool isKnownToBeShort(scf::ForOp loop) {
  HostCode host(loop->getParentOfType<func::FuncOp>());
  Scalars scalars(host);
  std::optional<int64_t> step = getConstantIntValue(loop.getStep());
  Polynomial end = scalars.modular(loop.getUpperBound());
  std::optional<int64_t> span = (end - scalars.modular(loop.getLowerBound())).constant();
  return step && span && *span / 2 <= *step;
}

struct OverlapDots : impl::OverlapDotsBase<OverlapDots> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (!isEnabled(kernel, Feature::Overlap))
      return;
    ProducerOp producer = producerOf(kernel);
    bool hasTwoGroups =
        numWarpsOf(kernel) == 2 * groupWarps && isEnabled(kernel, Feature::PingPong);
    bool hasTurns = false;
    kernel.walk([&](scf::ForOp loop) {
      // Issuers overlap dots in tensor memory by running on their own.
      if (loop.getOps<ReceiveOp>().empty() || !loop.getOps<ProduceOp>().empty() ||
          (producer && hasTensorDots(loop)))
        return;
      AttentionLoop attention(loop);
      // A second resident block hides light dots better than this order does.
      if (!producer || !attention.match() || isKnownToBeShort(loop) ||
          (producer.getBlocks() > 1 && attention.isLight()))
        return releaseLate(loop);
      if (attention.registers() > shareRegisters(producer).consumer) {
        loop.emitRemark(
            "the two dots do not overlap: that would take more registers than there are");
        return;
      }
      bool takesTurns = hasTwoGroups && attention.canTakeTurns();
      loop.emitRemark("the work between the two dots runs beside the previous iteration's second")
          << (takesTurns ? ", and two groups of warps take turns at the tensor cores" : "");
      attention.apply(takesTurns);
      hasTurns |= takesTurns;
    });
    if (!hasTurns)
      return;
    ImplicitLocOpBuilder b(kernel.getLoc(), producer->getNextNode());
    PassTurnOp::create(b, /*begins=*/true);
    b.setInsertionPoint(kernel.front().getTerminator());
    TakeTurnOp::create(b, /*ends=*/true);
  }
};

} // namespace
} // namespace heddle::tile
