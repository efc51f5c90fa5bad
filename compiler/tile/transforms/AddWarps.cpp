#include "compiler/tile/ir/Explicit.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_ADDWARPS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// A thread's limit, and how many of them accumulators can take before a loop must spill.
constexpr int mostRegisters = 256, roomForAccumulators = 224;

/// The words of the accumulators that one loop carries, at most.
int64_t carriedWords(func::FuncOp kernel) {
  int64_t most = 0;
  kernel.walk([&](scf::ForOp loop) {
    DenseSet<Type> results;
    loop.walk([&](DotOp dot) { results.insert(dot.getType()); });
    int64_t bytes = 0;
    for (Value carried : loop.getRegionIterArgs())
      if (results.contains(carried.getType()))
        bytes += tileBytes(carried);
    most = std::max(most, bytes / 4);
  });
  return most;
}

/// Assembly and thread functions may count threads, and a loop that waits for other blocks needs
/// them all resident.
bool reliesOnItsSize(func::FuncOp kernel) {
  return containsOp<scf::WhileOp, func::CallOp, ThreadCallOp>(kernel) ||
         anyOp(kernel, [](LLVM::InlineAsmOp op) {
           return op.getHasSideEffects() || op.getAsmString().contains('%');
         });
}

struct AddWarps : impl::AddWarpsBase<AddWarps> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Chip &chip = chipOf(kernel);
    if (!isEnabled(kernel, Feature::ExtraWarps) || !chip.addsWarps || chip.tensorColumns ||
        reliesOnItsSize(kernel))
      return;
    int64_t words = carriedWords(kernel);
    int asked = numWarpsOf(kernel), warps = asked;
    while (words >= int64_t(roomForAccumulators) * warps * chip.warpSize &&
           2 * warps * chip.warpSize * mostRegisters <= chip.registers)
      warps *= 2;
    if (warps == asked)
      return;
    kernel->setAttr(numWarpsAttr, Builder(kernel).getI32IntegerAttr(warps));
    kernel.emitRemark("the accumulators do not fit the registers of ")
        << asked << " warps, so " << warps << " share them";
  }
};

} // namespace
} // namespace heddle::tile
