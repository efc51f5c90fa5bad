#include "compiler/plan/transforms/Passes.h"

namespace heddle::plan {
#define GEN_PASS_DEF_SELECTKERNELS
#include "compiler/plan/transforms/Passes.h.inc"

namespace {

struct SelectKernels : impl::SelectKernelsBase<SelectKernels> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    DenseSet<StringAttr> erased;
    for (auto kernel : llvm::make_early_inc_range(module.getOps<func::FuncOp>())) {
      if (only.empty() ? kernel->hasAttr(fallbackAttr) : kernel.getName() != only) {
        erased.insert(kernel.getNameAttr());
        kernel.erase();
      }
    }
    for (FuncOp function : module.getOps<FuncOp>())
      function.walk([&](LaunchOp launch) {
        if (erased.contains(launch.getKernelAttr().getAttr()))
          launch->setAttr(deferredAttr, UnitAttr::get(&getContext()));
      });
  }
};

} // namespace
} // namespace heddle::plan
