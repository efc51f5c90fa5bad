#include "compiler/backend/Passes.h"
#include "compiler/backend/amd/AmdEmitter.h"
#include "compiler/tile/ir/Kernel.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"

namespace heddle::backend {
#define GEN_PASS_DEF_AMDLOWERTILES
#include "compiler/backend/Passes.h.inc"

namespace {

struct AmdLowerTiles : impl::AmdLowerTilesBase<AmdLowerTiles> {
  void runOnOperation() override {
    if (failed(thread::lowerTiles(getOperation(), amd::AmdEmitter(tile::chipOf(getOperation())))))
      signalPassFailure();
  }
};

} // namespace
} // namespace heddle::backend
