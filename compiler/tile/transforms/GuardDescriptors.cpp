#include "compiler/tile/transforms/ChooseTransfers.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Variants.h"

namespace heddle::tile {
#define GEN_PASS_DEF_GUARDDESCRIPTORS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

void guardDescriptors(func::FuncOp kernel, SymbolTable &symbols) {
  auto accesses = llvm::filter_to_vector(collectOps<AccessInterface>(kernel), [](auto access) {
    return isa<BlockType>(access.getAddress().getType()) || padsWithNan(access);
  });
  if (accesses.empty())
    return;

  HostCode host(kernel);
  AlignmentAnalysis alignment(kernel);
  SmallVector<Guard> guards;
  auto requireMultiple = [&](Operation *op, Value value, int64_t factor, StringRef failure) {
    guards.push_back({host.isMultiple(host.valueOf(value), factor), op->getLoc(), failure});
  };
  SmallVector<LoadOp> padded;
  SmallVector<std::pair<OpOperand *, int64_t>> extents;
  for (AccessInterface access : accesses) {
    if (Value pads = padsWithNan(access);
        pads && host.isUniform(pads) && !getConstantIntValue(pads)) {
      requireMultiple(access, pads, 2, "this descriptor pads with NaN");
      padded.push_back(cast<LoadOp>(access));
    }
    auto block = access.getAddress().getDefiningOp<BlockOp>();
    if (!block)
      continue;
    RunAttr run = alignment.runOf(access);
    int64_t vector =
        std::min<int64_t>(run.getLength(), chipOf(kernel).vectorBytes / elementBytes(block));
    for (auto [bound, limit] : llvm::zip(block.describe().bounds, block.getLimitsMutable()))
      if (bound.dim == run.getDim() && host.isUniform(bound.limit) &&
          !getConstantIntValue(bound.limit) && alignment.divisibilityOf(bound.first) >= vector &&
          alignment.divisibilityOf(bound.limit) < vector) {
        requireMultiple(access, bound.limit, vector,
                        "vectors need this descriptor's last extent to be a multiple of 16 bytes");
        extents.emplace_back(&limit, vector);
      }
  }
  SmallVector<plan::LaunchOp> launches = plan::launchesOf(kernel);
  if (guards.empty() || launches.empty())
    return;

  func::FuncOp general = makeFallback(kernel, symbols, "_ragged");
  for (plan::LaunchOp launch : launches) {
    launch.setKernel(general.getName());
    launchUnderGuards(launch, host, guards, kernel);
  }
  for (LoadOp load : padded)
    load.getFillMutable().clear();
  for (auto [limit, vector] : extents) {
    ImplicitLocOpBuilder b(limit->getOwner()->getLoc(), limit->getOwner());
    limit->set(AssumeOp::create(b, limit->get().getType(), limit->get(), nullptr,
                                b.getDenseI64ArrayAttr(vector), nullptr));
  }
}

struct GuardDescriptors : impl::GuardDescriptorsBase<GuardDescriptors> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto kernel : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (kernel->hasAttr(kernelAttr) && !kernel->hasAttr(plan::fallbackAttr) &&
          !mayTakeTma(kernel))
        guardDescriptors(kernel, symbols);
  }
};

} // namespace
} // namespace heddle::tile
