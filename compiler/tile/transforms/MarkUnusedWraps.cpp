#include "compiler/tile/analysis/UnusedRows.h"
#include "compiler/tile/analysis/Window.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_MARKUNUSEDWRAPS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

struct MarkUnusedWraps : impl::MarkUnusedWrapsBase<MarkUnusedWraps> {
  void runOnOperation() override {
    getOperation().walk([](LoadOp load) {
      auto block = load.getAddress().getDefiningOp<BlockOp>();
      if (!block)
        return;
      SmallVector<int32_t> dims;
      for (const auto &term : block.describe().terms)
        for (const auto &axis : term.axes)
          if (axis.modulus && llvm::count(block.getDims(), axis.dim) == 1 &&
              !llvm::is_contained(block.getBoundDims(), axis.dim) &&
              isUnusedPastModulus(load, axis))
            dims.push_back(int32_t(axis.dim));
      if (!dims.empty())
        load->setAttr(unusedWrapsAttr, DenseI32ArrayAttr::get(load.getContext(), dims));
    });
  }
};

} // namespace
} // namespace heddle::tile
