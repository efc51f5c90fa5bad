#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/analysis/Pressure.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_HOLDOPERANDS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// Up to this N, a `wgmma` that reads both operands from shared memory takes all its bandwidth. Up
/// to this K, the work between the dots takes longer than they do.
constexpr int64_t narrowWidth = 64;

/// Whether the buffer is a producer's stage, or was stored before the loop, and stays unchanged.
bool isInvariant(Value buffer, scf::ForOp loop) {
  auto writes = [&](Operation *user) {
    return loop->isAncestor(user) && !isa<ViewOp, DotOp, DotWaitOp, SharedLoadOp>(user);
  };
  return loop.isDefinedOutsideOfLoop(buffer) &&
         llvm::none_of(usersOfBuffer(withoutViews(buffer)), writes);
}

/// Threads now read the stage too, so its release must wait for them.
void noteReaders(StageOp stage) {
  for (Operation *user : stage.getIndex().getUsers())
    if (auto release = dyn_cast<ReleaseOp>(user)) {
      release.setAfterLoads(true);
      release.setFences(true);
    }
}

struct HoldOperands : impl::HoldOperandsBase<HoldOperands> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    ProducerOp producer = producerOf(kernel);
    if (!producer || hasTensorDots(kernel) || !isEnabled(kernel, Feature::HeldOperands))
      return;
    kernel.walk([&](scf::ForOp loop) {
      // The estimate leaves out masks and addresses, and a spill would cost more than this gains.
      constexpr int margin = 16;
      std::optional<int> spare;
      for (DotOp dot : loop.getOps<DotOp>()) {
        DotSpace space(dot);
        if (!space.isGroup() || !isa<BufferType>(dot.getA().getType()) ||
            space.groupWidth(layoutOf(dot)) > narrowWidth || space.extent(DimK) <= narrowWidth ||
            !isInvariant(dot.getA(), loop))
          continue;
        int registers = space.bytesPerThread(DotSpace::A) / 4;
        if (!spare)
          spare = shareRegisters(producer).consumer - registersNeeded(loop) - margin;
        if (registers > *spare)
          continue;
        *spare -= registers;
        dot.emitRemark("this dot keeps its first operand in registers throughout the loop");
        ImplicitLocOpBuilder b(dot.getLoc(), loop);
        Type tile = withLayout(tileOf(dot.getA()), space.operandLayout(DotSpace::A));
        if (auto stage = withoutViews(dot.getA()).getDefiningOp<StageOp>())
          noteReaders(stage);
        dot.getAMutable().assign(SharedLoadOp::create(b, tile, dot.getA()));
      }
    });
  }
};

} // namespace
} // namespace heddle::tile
