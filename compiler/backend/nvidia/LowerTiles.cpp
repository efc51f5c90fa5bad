#include "compiler/backend/Passes.h"
#include "compiler/backend/nvidia/PtxEmitter.h"
#include "compiler/tile/ir/Kernel.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace heddle::backend {
#define GEN_PASS_DEF_NVIDIALOWERTILES
#include "compiler/backend/Passes.h.inc"

namespace {

struct NvidiaLowerTiles : impl::NvidiaLowerTilesBase<NvidiaLowerTiles> {
  void runOnOperation() override {
    if (failed(
            thread::lowerTiles(getOperation(), nvidia::PtxEmitter(tile::chipOf(getOperation())))))
      signalPassFailure();
  }
};

} // namespace
} // namespace heddle::backend
