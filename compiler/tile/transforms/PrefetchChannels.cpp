#include "compiler/tile/ir/Channel.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/RunAhead.h"

namespace heddle::tile {
#define GEN_PASS_DEF_PREFETCHCHANNELS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

void prefetch(scf::ForOp loop) {
  SmallVector<Operation *> fills;
  SmallVector<Value> windows;
  int stages = INT_MAX;
  for (ReserveOp reserve : loop.getOps<ReserveOp>())
    if (int count = reserve.getChannel().getType().getStages(); count > 1) {
      stages = std::min(stages, count);
      llvm::append_range(fills, fillOf(reserve));
    }
  for (Operation *op : fills)
    if (auto load = dyn_cast<BulkLoadOp>(op))
      windows.push_back(load.getWindow());
  std::optional<Lookahead> lookahead = findLookahead(loop, windows);
  if (fills.empty() || !lookahead || llvm::any_of(lookahead->ops, llvm::IsaPred<LoadOp>))
    return;

  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto fill = [&](IRMapping &mapping, Value exists) {
    auto branch = scf::IfOp::create(b, exists, /*withElseRegion=*/false);
    OpBuilder inside(branch.thenYield());
    for (Operation *op : fills)
      inside.clone(*op, mapping);
  };
  RunAhead ahead(b, loop, *lookahead, stages - 1);
  ahead.prime(fill);
  // A fill takes the previous trip's stage, so it must follow that stage's release.
  b.setInsertionPointToStart(loop.getBody());
  for (ReleaseOp release : loop.getOps<ReleaseOp>())
    if (isa<BlockArgument>(release.getIndex()))
      b.setInsertionPointAfter(release);
  ahead.advance(fill);
  for (Operation *op : llvm::reverse(fills))
    op->erase();
}

struct PrefetchChannels : impl::PrefetchChannelsBase<PrefetchChannels> {
  void runOnOperation() override {
    if (!producerOf(getOperation()))
      getOperation().walk(prefetch);
  }
};

} // namespace
} // namespace heddle::tile
