#include "compiler/plan/ir/Plan.h"
#include "compiler/tile/explicit/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_LAUNCHCLUSTERS
#include "compiler/tile/explicit/Passes.h.inc"

namespace {

struct LaunchClusters : impl::LaunchClustersBase<LaunchClusters> {
  void runOnOperation() override {
    auto blocks = dyn_cast_or_null<IntegerAttr>(getOperation()->removeAttr(clusterAttr));
    if (!blocks)
      return;
    for (auto kernel : getOperation().getOps<func::FuncOp>()) {
      kernel->setAttr(clusterAttr, blocks);
      for (plan::LaunchOp launch : plan::launchesOf(kernel)) {
        ImplicitLocOpBuilder b(launch.getLoc(), launch);
        launch->setOperand(
            0, arith::MulIOp::create(b, launch->getOperand(0), plan::constant(b, blocks.getInt())));
      }
    }
  }
};

} // namespace
} // namespace heddle::tile
