#include "compiler/tile/transforms/Channels.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_SPECIALIZEWARPS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

struct SpecializeWarps : impl::SpecializeWarpsBase<SpecializeWarps> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    bool asked = false;
    kernel.walk([&](scf::ForOp loop) { asked |= bool(loop->removeAttr(specializeAttr)); });
    ProducerOp producer = producerOf(kernel);
    if (asked && !producer)
      kernel.emitRemark("warps are not specialised: no load can run apart from the rest");
    if (!producer || !producer.getBody()->empty())
      return;

    SmallVector<Operation *> fills;
    kernel.walk([&](ReserveOp reserve) { llvm::append_range(fills, fillOf(reserve)); });
    copyToRole(producer, warpsOf(producer), sliceOfFills(kernel));
    auto b = ImplicitLocOpBuilder::atBlockEnd(producer.getLoc(), producer.getBody());
    if (llvm::any_of(fills, llvm::IsaPred<AsyncCopyOp>)) {
      AsyncCommitOp::create(b);
      AsyncWaitOp::create(b, ValueRange(), /*pending=*/0);
    }
    for (Operation *op : llvm::reverse(fills))
      op->erase();
    kernel.emitRemark("one producer ")
        << (producer.getSingleWarp() ? "warp " : "") << "fills the rings for " << numWarpsOf(kernel)
        << " consumer warps, with " << shareRegisters(producer).consumer << " registers each";
  }
};

} // namespace
} // namespace heddle::tile
