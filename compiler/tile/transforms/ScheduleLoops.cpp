#include "compiler/layout/SharedAccess.h"
#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/analysis/Pressure.h"
#include "compiler/tile/analysis/Slice.h"
#include "compiler/tile/ir/Channel.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Rings.h"

namespace heddle::tile {
#define GEN_PASS_DEF_SCHEDULELOOPS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

constexpr int mostRegisters = 248;

/// Copies that land in the order of lanes are worth it only at their widest, into a dot's buffer.
bool copiesInLaneOrder(LoadOp load) {
  SharedStoreOp store = load->hasOneUse() ? stagingOf(load) : nullptr;
  Operation *block = load.getAddress().getDefiningOp();
  return store && block && block->hasAttr(bufferAccessAttr) && !load.getMask() &&
         numStagesOf(load) > 1 && movesDirectVectors(load) &&
         fillsInLaneOrder(vectorOf(load), layoutOf(load), layoutOf(store.getBuffer()));
}

void formRing(scf::ForOp loop, LoadOp load) {
  ImplicitLocOpBuilder b(load.getLoc(), loop);
  auto type = BufferType::get(load.getType(), chooseCopyBuffer(load));
  Value ring = AllocOp::create(b, type.withStages(numStagesOf(loop)));
  b.setInsertionPoint(load);
  auto produce = ProduceOp::create(b, type, ring, load.getAddress(), load.getMask(), load.getType(),
                                   load.getRunAttr(), load.getCaching(), load.getEviction());
  if (load->hasAttr(apartAttr))
    setFlag(produce, apartAttr);
  readFromStage(load, produce, load);
}

class Scheduler {
public:
  explicit Scheduler(scf::ForOp loop)
      : loop(loop), order(loop), multiplies(hasDots(loop)),
        copiesAnywhere(chipOf(loop).asyncCopies == AsyncCopies::Anywhere),
        isInProducer(loop->getParentOfType<ProducerOp>()) {}

  void run() {
    SmallVector<LoadOp> movable, rings, others;
    for (LoadOp load : loop.getOps<LoadOp>()) {
      if (StringRef obstacle = findObstacle(load); obstacle.empty())
        movable.push_back(load);
      else if (wantsRing(load))
        load.emitRemark("this load does not run ahead: ") << obstacle;
    }
    // A load of another's indices has to stay in registers.
    SmallVector<Value> operands;
    for (LoadOp load : movable)
      if (wantsRing(load) || suitsRing(load))
        llvm::append_range(operands, load->getOperands());
    Lookahead addressing = findLookahead(loop, operands).value_or(Lookahead());
    auto isIndex = [&](LoadOp load) { return llvm::is_contained(addressing.ops, load); };
    for (LoadOp load : movable)
      (!isIndex(load) && suitsRing(load) ? rings : others).push_back(load);

    int spare = spareRegisters();
    for (LoadOp load : others) {
      StringRef obstacle = findCopyObstacle(load);
      if (copiesAnywhere ? takesRegisters(load, spare)
                         : wantsRing(load) && !isIndex(load) && numStagesOf(loop) > 1)
        setFlag(load, prefetchAttr);
      else if (copiesAnywhere && obstacle.empty() && !rings.empty() && multiplies &&
               isEnabled(loop, Feature::Prefetching) && !feedsAnAddress(load))
        rings.push_back(load);
      else if (copiesAnywhere && wantsRing(load) && !obstacle.empty())
        load.emitRemark("this load does not run ahead: ") << obstacle;
      load->removeAttr(asyncAttr);
    }
    if (!hasRoomForRings(loop->getParentOfType<func::FuncOp>(), rings))
      for (LoadOp load : std::exchange(rings, {}))
        load.emitRemark("this load does not run ahead: shared memory has no room for one stage");
    for (LoadOp load : rings)
      formRing(loop, load);
  }

private:
  StringRef findObstacle(LoadOp load) {
    if (!order.letsPass(load, load))
      return "the loop writes or waits for memory that it may read";
    std::optional<Lookahead> lookahead = findLookahead(loop, load->getOperands());
    if (!lookahead)
      return "its address needs a dot, a further loop or an exchange between warps";
    if (!lookahead->passes(order))
      return "its address or mask comes from memory that the loop may write";
    return {};
  }

  bool suitsRing(LoadOp load) {
    if (isInProducer || !findCopyObstacle(load).empty())
      return false;
    if (!copiesAnywhere)
      return wantsRing(load) && copiesInLaneOrder(load);
    if (!multiplies || load->hasAttr(asyncAttr))
      return wantsRing(load);
    if (numStagesOf(loop) == 1)
      return wantsRing(load) && stagingOf(load);
    return stagingOf(load) || !suitsRegisters(load) || tileBytes(load) >= minRingBytes;
  }

  bool feedsAnAddress(LoadOp index) {
    return llvm::any_of(loop.getOps<LoadOp>(), [&](LoadOp load) {
      std::optional<Lookahead> lookahead = findLookahead(loop, load->getOperands());
      return lookahead && llvm::is_contained(lookahead->ops, index);
    });
  }

  int spareRegisters() {
    if (ProducerOp producer = producerOf(loop->getParentOfType<func::FuncOp>()))
      return shareRegisters(producer).consumer - registersNeeded(loop);
    int each = chipOf(loop).registers / chipOf(loop).warpSize / numWarpsOf(loop);
    return std::min(mostRegisters, each) - registersNeeded(loop);
  }

  bool takesRegisters(LoadOp load, int &spare) {
    if (!isEnabled(loop, Feature::Prefetching) || !(multiplies || isInProducer) ||
        !suitsRegisters(load) || registersToHold(load) > spare)
      return false;
    spare -= registersToHold(load);
    return true;
  }

  scf::ForOp loop;
  WriteOrder order;
  bool multiplies, copiesAnywhere, isInProducer;
};

struct ScheduleLoops : impl::ScheduleLoopsBase<ScheduleLoops> {
  void runOnOperation() override {
    for (scf::ForOp loop : collectOps<scf::ForOp>(getOperation()))
      if (!loop.getOps<LoadOp>().empty())
        Scheduler(loop).run();
  }
};

} // namespace
} // namespace heddle::tile
