#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/ir/TensorMemory.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_ALLOCATESHARED
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// Gives each buffer its offset. `unit` is in bytes.
LogicalResult place(func::FuncOp function, Allocation allocation, int64_t limit, int64_t unit,
                    StringRef units, StringRef memory) {
  if (allocation.totalBytes > limit * unit) {
    InFlightDiagnostic error = function.emitError("the kernel needs ")
                               << allocation.totalBytes / unit << " " << units << " of " << memory
                               << " memory, but " << chipOf(function).name << " has " << limit
                               << "; use smaller tiles";
    error.attachNote(allocation.buffers[0].op.getLoc())
        << "the largest buffer, of " << allocation.buffers[0].bytes / unit << " " << units
        << ", is for this tile";
    return error;
  }
  DenseMap<Attribute, int64_t> twins;
  for (Allocation::Buffer &buffer : allocation.buffers) {
    buffer.op.setOffset(buffer.offset);
    if (Attribute number = buffer.op->getAttr(twinAttr))
      twins[number] = buffer.offset;
  }
  for (IssuerOp issuer : function.getOps<IssuerOp>())
    issuer.walk([&](AllocOp twin) {
      if (auto found = twins.find(twin->getAttr(twinAttr)); found != twins.end())
        twin.setOffset(found->second);
    });
  return success();
}

struct AllocateShared : impl::AllocateSharedBase<AllocateShared> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    Allocation shared = allocateShared(function);
    const Chip &chip = chipOf(function);
    if (failed(place(function, shared, chip.sharedBytes, 1, "bytes", "shared")))
      return signalPassFailure();
    function->setAttr(sharedBytesAttr, Builder(function).getI64IntegerAttr(shared.totalBytes));
    for (OpenTensorMemoryOp open : function.getOps<OpenTensorMemoryOp>()) {
      constexpr uint64_t fewestColumns = 32;
      Allocation tensor = allocateTensorMemory(function);
      if (failed(
              place(function, tensor, chip.tensorColumns, tensorColumnBytes, "columns", "tensor")))
        return signalPassFailure();
      open.setColumns(
          std::max(fewestColumns, llvm::PowerOf2Ceil(tensor.totalBytes / tensorColumnBytes)));
    }
  }
};

} // namespace
} // namespace heddle::tile
