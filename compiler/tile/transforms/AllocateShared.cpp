#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_ALLOCATESHARED
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

struct AllocateShared : impl::AllocateSharedBase<AllocateShared> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    Allocation allocation = allocateShared(function);
    const Chip &chip = chipOf(function);
    if (allocation.totalBytes > chip.sharedBytes) {
      InFlightDiagnostic error = function.emitError("the kernel needs ")
                                 << allocation.totalBytes << " bytes of shared memory, but "
                                 << chip.name << " has " << chip.sharedBytes
                                 << "; use smaller tiles";
      error.attachNote(allocation.buffers[0].op.getLoc())
          << "the largest buffer, of " << allocation.buffers[0].bytes << " bytes, is for this tile";
      return signalPassFailure();
    }
    for (Allocation::Buffer &buffer : allocation.buffers)
      buffer.op.setOffset(buffer.offset);
    function->setAttr(sharedBytesAttr, Builder(function).getI64IntegerAttr(allocation.totalBytes));
  }
};

} // namespace
} // namespace heddle::tile
