#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/analysis/Pressure.h"
#include "compiler/tile/ir/Channel.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_HOLDOPERANDS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// Up to this N, a `wgmma` that reads both operands from shared memory takes all its bandwidth. Up
/// to this K, the work between the products takes longer than they do.
constexpr int64_t narrowWidth = 64;

/// A producer's stage, or a buffer that was stored, before the loop. Null if it may change inside.
Value findInvariant(Value buffer, scf::ForOp loop) {
  Value root = buffer;
  while (auto view = root.getDefiningOp<ViewOp>())
    root = view.getSource();
  auto writes = [&](Operation *user) {
    return loop->isAncestor(user) && !isa<ViewOp, DotOp, DotWaitOp, SharedLoadOp>(user);
  };
  return loop.isDefinedOutsideOfLoop(buffer) && llvm::none_of(usersOfBuffer(root), writes)
             ? root
             : Value();
}

/// Threads now read the stage too, so its release must wait for them.
void noteReaders(Value root) {
  auto stage = root.getDefiningOp<StageOp>();
  if (!stage)
    return;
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
        DotSpace product(dot);
        if (!product.isGroup() || !isa<BufferType>(dot.getA().getType()) ||
            product.groupWidth(layoutOf(dot)) > narrowWidth || product.extent(DimK) <= narrowWidth)
          continue;
        Value root = findInvariant(dot.getA(), loop);
        RankedTensorType tile =
            withLayout(tileOf(dot.getA()), product.operandLayout(DotSpace::A, layoutOf(dot)));
        int registers = int(layoutOf(tile).numRegisters()) * elementBytes(tile) / 4;
        if (root && !spare)
          spare = shareRegisters(producer).consumer - registersNeeded(loop) - margin;
        if (!root || registers > *spare)
          continue;
        *spare -= registers;
        dot.emitRemark("this product keeps its first operand in registers throughout the loop");
        ImplicitLocOpBuilder b(dot.getLoc(), loop);
        dot.getAMutable().assign(SharedLoadOp::create(b, tile, dot.getA()));
        noteReaders(root);
      }
    });
  }
};

} // namespace
} // namespace heddle::tile
