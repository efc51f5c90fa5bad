#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/analysis/Pressure.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/PersistBlocks.h"

namespace heddle::tile {
#define GEN_PASS_DEF_FITRINGS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// The rings of one loop or of one channel, which keep the same number of stages.
struct Rings {
  Operation *loop = nullptr;
  SetVector<Value> rings;
  Value mbarriers;
  int64_t stageBytes = 0;
  int asked = 0, stages = 0;

  void add(Operation *filler, Value ring) {
    auto type = cast<BufferType>(ring.getType());
    loop = loop ? loop : loopAround(filler).getOperation();
    stageBytes += rings.insert(ring) ? type.getStageBytes() : 0;
    asked = stages = type.getStages();
  }

  void resize(int count) {
    stages = count;
    for (Value ring : llvm::concat<const Value>(rings, ArrayRef(mbarriers)))
      if (ring)
        setStages(ring, stages);
  }
};

/// How many blocks share a multiprocessor, if shared memory has room for them all.
int64_t mostBlocks(func::FuncOp kernel, int registers) {
  if (ProducerOp producer = producerOf(kernel))
    return producer.getBlocks();
  const Chip &chip = chipOf(kernel);
  constexpr int mostRegisters = 256;
  int threads = numWarpsOf(kernel) * chip.warpSize;
  int resident = std::min(2 * chip.maxThreads, chip.registers / std::min(registers, mostRegisters));
  return std::max(1, resident / threads);
}

/// Gives up a stage that costs a resident block, or adds a second that costs none. Configurations
/// are tuned for Triton, whose rings for `mma.sync` hold a stage less than they say.
void keepBlocks(func::FuncOp kernel, Rings &rings) {
  // `ptxas` may use 1.5 times the registers that the tiles need. Allow for that before giving up
  // the second stage, or it would go for a resident block that does not fit anyway.
  int registers = registersNeeded(kernel) * (rings.asked == 2 ? 3 : 2) / 2;
  auto blocksWith = [&](int stages) {
    rings.resize(stages);
    return std::min(residentBlocks(kernel), mostBlocks(kernel, registers));
  };
  bool mayGrow = rings.asked == 1 && !rings.mbarriers && isEnabled(kernel, Feature::ExtraStages);
  if (!mayGrow && (rings.asked < (rings.mbarriers ? 3 : 2) || anyOp(rings.loop, isGroupDot)))
    return;
  int fewer = mayGrow ? 1 : rings.asked - 1;
  int64_t blocks = blocksWith(fewer);
  // A lone stage that two dots read, as in MLA, would be refilled only after all of the
  // iteration's work. A second is then worth every block but the second.
  auto lastsLong = [](Value ring) {
    return llvm::count_if(usersOfBuffer(ring), llvm::IsaPred<DotOp>) > 1;
  };
  if (rings.asked == 2 && llvm::any_of(rings.rings, lastsLong))
    blocks = std::min<int64_t>(blocks, 2);
  if (blocksWith(fewer + 1) < std::max<int64_t>(blocks, 1))
    rings.resize(rings.asked = fewer);
}

/// Persistent blocks hide each program's start, which is worth more than a stage that nobody asked
/// for beyond the second.
void makeRoomToPersist(func::FuncOp kernel, ProducerOp producer,
                       llvm::MapVector<Value, Rings> &owners) {
  if (obstacleToPersisting(kernel, producer).empty())
    return;
  SmallVector<std::pair<Rings *, int>> before;
  for (Rings &rings : llvm::make_second_range(owners))
    if (rings.stages > std::max(2, numStagesOf(rings.loop))) {
      before.emplace_back(&rings, rings.stages);
      rings.resize(rings.stages - 1);
    }
  if (!obstacleToPersisting(kernel, producer).empty())
    for (auto [rings, stages] : before)
      rings->resize(stages);
}

struct FitRings : impl::FitRingsBase<FitRings> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    llvm::MapVector<Value, Rings> owners;
    kernel.walk([&](Operation *op) {
      if (auto produce = dyn_cast<ProduceOp>(op))
        owners[cast<scf::ForOp>(op->getParentOp()).getInductionVar()].add(op, produce.getRing());
      if (auto reserve = dyn_cast<ReserveOp>(op); reserve && loopAround(op))
        for (Operation *fill : fillOf(reserve))
          if (auto stage = dyn_cast<StageOp>(fill)) {
            owners[reserve.getChannel()].add(op, stage.getRing());
            owners[reserve.getChannel()].mbarriers = reserve.getChannel();
          }
    });

    const Chip &chip = chipOf(kernel);
    for (Rings &rings : llvm::make_second_range(owners))
      if (chip.asyncCopies == AsyncCopies::Anywhere && !producerOf(kernel))
        keepBlocks(kernel, rings);
    auto spareBytes = [](auto &each) { return each.second.stageBytes * (each.second.stages - 1); };
    while (!owners.empty() && !fitsShared(kernel)) {
      Rings &largest = std::ranges::max_element(owners, {}, spareBytes)->second;
      if (largest.stages == 1) {
        // Rings of one stage can share memory, if each lives only from its fill to its last use.
        kernel.walk([](ProduceOp op) { op.getRing().getDefiningOp()->moveBefore(op); });
        return;
      }
      largest.resize(largest.stages - 1);
    }

    if (ProducerOp producer = producerOf(kernel))
      makeRoomToPersist(kernel, producer, owners);

    for (Rings &rings : llvm::make_second_range(owners)) {
      rings.loop->emitRemark() << rings.rings.size()
                               << (rings.rings.size() > 1 ? " loads go through rings of "
                                                          : " load goes through a ring of ")
                               << rings.stages << " stages, with " << rings.stageBytes
                               << " bytes per stage";
      if (rings.stages < std::min(rings.asked, numStagesOf(rings.loop)))
        warnAuthor(rings.loop) << numStagesOf(rings.loop) << " stages do not fit in the "
                               << chip.sharedBytes << " bytes of shared memory on " << chip.name
                               << "; using " << rings.stages;
    }
  }
};

} // namespace
} // namespace heddle::tile
