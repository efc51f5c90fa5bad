#include "compiler/tile/explicit/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"

namespace heddle::tile {
#define GEN_PASS_DEF_NARROWCLUSTERBARRIERS
#include "compiler/tile/explicit/Passes.h.inc"

namespace {

Value number(ImplicitLocOpBuilder &b, int64_t value) {
  return arith::ConstantIntOp::create(b, value, 32);
}

/// The barriers of one set of warps.
class ClusterBarriers {
public:
  ClusterBarriers(func::FuncOp kernel, int blocks) : blocks(blocks) {
    ImplicitLocOpBuilder b = builderAtTop(kernel);
    mbarrier = BufferType::get(RankedTensorType::get({1}, b.getI64Type()), Layout::shared({}));
    mbarriers = AllocOp::create(b, mbarrier.withStages(2));
    for (int index : {0, 1})
      InitMbarrierOp::create(b, PartOp::create(b, mbarrier, mbarriers, number(b, index), 0),
                             blocks);
    word = RankedTensorType::get({1}, b.getI32Type());
    passed = storeToBuffer(b, SplatOp::create(b, word, number(b, 0)), rowMajorLayout(word));
  }

  void replace(ClusterBarrierOp op) const {
    ImplicitLocOpBuilder b(op.getLoc(), op);
    auto role = op->getParentOfType<RoleOp>();
    auto reach = [&](Value buffer) { return role ? role.capture(buffer) : buffer; };
    Value count =
        ExtractOp::create(b, b.getI32Type(), SharedLoadOp::create(b, word, reach(passed)));
    Value one = number(b, 1);
    Value own =
        PartOp::create(b, mbarrier, reach(mbarriers), arith::AndIOp::create(b, count, one), 0);
    BarrierOp::create(b);
    SharedStoreOp::create(b, SplatOp::create(b, word, arith::AddIOp::create(b, count, one)),
                          reach(passed));
    BarrierOp::create(b);
    for (int rank = 0; rank < blocks; ++rank)
      ArriveOp::create(b, InBlockOp::create(b, own, number(b, rank)), /*count=*/1, /*bytes=*/0,
                       /*in_cluster=*/rank == 0);
    Value parity = arith::AndIOp::create(b, arith::ShRUIOp::create(b, count, one), one);
    AwaitOp::create(b, own, parity, /*in_cluster=*/true);
    op.erase();
  }

private:
  int blocks;
  BufferType mbarrier;
  RankedTensorType word;
  /// Two mbarriers, and the number of barriers so far.
  Value mbarriers, passed;
};

struct NarrowClusterBarriers : impl::NarrowClusterBarriersBase<NarrowClusterBarriers> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    auto blocks = kernel->getAttrOfType<IntegerAttr>(clusterAttr);
    // The kernel's own warps have no role.
    std::map<Operation *, ClusterBarriers> ofRoles;
    for (ClusterBarrierOp op : collectOps<ClusterBarrierOp>(kernel))
      if (blocks && forkAround(op))
        ofRoles.try_emplace(op->getParentOfType<RoleOp>(), kernel, int(blocks.getInt()))
            .first->second.replace(op);
  }
};

} // namespace
} // namespace heddle::tile
