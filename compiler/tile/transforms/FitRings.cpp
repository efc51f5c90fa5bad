#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_FITRINGS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// The rings of one loop, which keep the same number of stages.
struct Rings {
  scf::ForOp loop;
  SmallVector<Value> rings;
  int64_t stageBytes = 0;
  int asked = 0, stages = 0;
};

struct FitRings : impl::FitRingsBase<FitRings> {
  void runOnOperation() override {
    SmallVector<Rings> loops;
    getOperation().walk([&](scf::ForOp loop) {
      Rings found{loop};
      for (ProduceOp produce : loop.getOps<ProduceOp>()) {
        found.rings.push_back(produce.getRing());
        found.stageBytes += produce.getType().getStageBytes();
        found.asked = found.stages = produce.getRing().getType().getStages();
      }
      if (!found.rings.empty())
        loops.push_back(found);
    });

    const Chip &chip = chipOf(getOperation());
    auto spareBytes = [](const Rings &rings) { return rings.stageBytes * (rings.stages - 1); };
    while (!loops.empty() && allocateShared(getOperation()).totalBytes > chip.sharedBytes) {
      Rings &largest = *std::ranges::max_element(loops, {}, spareBytes);
      if (largest.stages == 1)
        return;
      --largest.stages;
      for (Value ring : largest.rings)
        ring.setType(cast<BufferType>(ring.getType()).withStages(largest.stages));
    }

    for (Rings &rings : loops) {
      rings.loop.emitRemark() << rings.rings.size() << " loads go through rings of " << rings.stages
                              << " stages, with " << rings.stageBytes << " bytes per stage";
      if (rings.stages < rings.asked)
        rings.loop.emitWarning() << rings.asked << " stages do not fit in the " << chip.sharedBytes
                                 << " bytes of shared memory on " << chip.name << "; using "
                                 << rings.stages;
    }
  }
};

} // namespace
} // namespace heddle::tile
