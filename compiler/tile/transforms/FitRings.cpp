#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/ir/Channel.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_FITRINGS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// The rings of one loop or of one channel, which keep the same number of stages.
struct Rings {
  Operation *loop = nullptr;
  SetVector<Value> rings;
  int64_t stageBytes = 0;
  int asked = 0, stages = 0;

  void add(Operation *filler, Value ring) {
    auto type = cast<BufferType>(ring.getType());
    loop = loop ? loop : filler->getParentOp();
    stageBytes += rings.insert(ring) ? type.getStageBytes() : 0;
    asked = stages = type.getStages();
  }
};

struct FitRings : impl::FitRingsBase<FitRings> {
  void runOnOperation() override {
    llvm::MapVector<Value, Rings> owners;
    getOperation().walk([&](Operation *op) {
      if (auto produce = dyn_cast<ProduceOp>(op))
        owners[cast<scf::ForOp>(op->getParentOp()).getInductionVar()].add(op, produce.getRing());
      if (auto load = dyn_cast<BulkLoadOp>(op); load && isa<scf::ForOp>(op->getParentOp()))
        owners[load.getChannel()].add(op, allocationOf(load.getBuffer()));
    });

    const Chip &chip = chipOf(getOperation());
    auto spareBytes = [](const auto &entry) {
      return entry.second.stageBytes * (entry.second.stages - 1);
    };
    while (!owners.empty() && allocateShared(getOperation()).totalBytes > chip.sharedBytes) {
      auto &[owner, largest] = *std::ranges::max_element(owners, {}, spareBytes);
      if (largest.stages == 1)
        return;
      --largest.stages;
      for (Value ring : llvm::concat<const Value>(largest.rings, ArrayRef(owner)))
        if (auto type = dyn_cast<BufferType>(ring.getType()))
          ring.setType(type.withStages(largest.stages));
    }

    for (Rings &rings : llvm::make_second_range(owners)) {
      rings.loop->emitRemark() << rings.rings.size()
                               << (rings.rings.size() > 1 ? " loads go through rings of "
                                                          : " load goes through a ring of ")
                               << rings.stages << " stages, with " << rings.stageBytes
                               << " bytes per stage";
      if (rings.stages < rings.asked)
        rings.loop->emitWarning() << rings.asked << " stages do not fit in the " << chip.sharedBytes
                                  << " bytes of shared memory on " << chip.name << "; using "
                                  << rings.stages;
    }
  }
};

} // namespace
} // namespace heddle::tile
