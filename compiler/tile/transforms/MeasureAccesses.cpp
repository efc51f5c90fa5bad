#include "compiler/tile/analysis/Alignment.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_MEASUREACCESSES
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

struct MeasureAccesses : impl::MeasureAccessesBase<MeasureAccesses> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    AlignmentAnalysis alignment(function);
    function.walk([&](AccessInterface access) { access->setAttr("run", alignment.runOf(access)); });
    function.walk([](AssumeOp assume) { replaceOp(assume, assume.getSource()); });
  }
};

} // namespace
} // namespace heddle::tile
