#include "compiler/backend/Passes.h"
#include "compiler/tile/explicit/Passes.h"
#include "compiler/tile/ir/Explicit.h"

namespace heddle::backend {
#define GEN_PASS_DEF_ASCENDFORWARDBUFFERS
#include "compiler/backend/Passes.h.inc"

namespace {

template <typename Op>
bool has(func::FuncOp kernel) {
  return kernel.walk([](Op) { return WalkResult::interrupt(); }).wasInterrupted();
}

struct AscendForwardBuffers : impl::AscendForwardBuffersBase<AscendForwardBuffers> {
  void runOnOperation() override {
    OpPassManager passes(func::FuncOp::getOperationName());
    passes.addPass(tile::createResolvePointers());
    passes.addPass(tile::createForwardBuffers());
    for (func::FuncOp kernel : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (!has<tile::LocalAllocOp>(kernel))
        continue;
      auto trial = cast<func::FuncOp>(OpBuilder(kernel).clone(*kernel));
      if (failed(runPipeline(passes, trial)))
        return signalPassFailure();
      if (!has<tile::AllocOp>(trial)) {
        kernel.erase();
        continue;
      }
      kernel.emitRemark("some buffer must stay, so all of this kernel's buffers do");
      trial.erase();
    }
  }
};

} // namespace
} // namespace heddle::backend
