#include "compiler/thread/Passes.h"
#include "compiler/tile/ir/Kernel.h"

#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace heddle::thread {
#define GEN_PASS_DEF_EXPANDSUBGROUPOPS
#include "compiler/thread/Passes.h.inc"

namespace {

struct ExpandSubgroupOps : impl::ExpandSubgroupOpsBase<ExpandSubgroupOps> {
  void runOnOperation() override {
    unsigned lanes = tile::chipOf(getOperation()).warpSize;
    RewritePatternSet patterns(&getContext());
    populateGpuSubgroupIdPatterns(patterns);
    populateGpuBreakDownSubgroupReducePatterns(patterns, /*maxShuffleBitwidth=*/32, /*benefit=*/2);
    populateGpuLowerSubgroupReduceToShufflePatterns(patterns, lanes);
    populateGpuLowerClusteredSubgroupReduceToShufflePatterns(patterns, lanes);
    if (failed(applyPatternsGreedily(getOperation(), std::move(patterns))))
      return signalPassFailure();
    getOperation().walk([&](gpu::SubgroupSizeOp size) {
      IRRewriter(size).replaceOpWithNewOp<arith::ConstantIndexOp>(size, lanes);
    });
  }
};

} // namespace
} // namespace heddle::thread
