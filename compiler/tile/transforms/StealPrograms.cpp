#include "compiler/tile/transforms/StealPrograms.h"

namespace heddle::tile {

void stealPrograms(ProducerOp producer, ArrayRef<llvm::iterator_range<Block::iterator>> roles) {
  constexpr int stages = 2;
  auto kernel = producer->getParentOfType<func::FuncOp>();
  ImplicitLocOpBuilder b(kernel.getLoc(), &kernel.front().front());
  Type i32 = b.getI32Type();
  auto answer = BufferType::get(RankedTensorType::get({2}, b.getI64Type()), Layout::shared({1}));
  Value ring = AllocOp::create(b, answer.withStages(stages));
  Value channel = AllocOp::create(b, channelType(b.getContext(), stages));
  int issuers = int(llvm::range_size(kernel.getOps<IssuerOp>()));
  OpenChannelOp::create(b, channel)
      .setReleases(numWarpsOf(kernel) + issuers + (copiesTiles(producer) ? warpsOf(producer) : 1));

  for (auto ops : roles) {
    b.setInsertionPoint(&*ops.begin());
    SmallVector<Value> first;
    for (int axis = 0; axis < 3; ++axis)
      first.push_back(ProgramIdOp::create(b, axis));
    auto loop = scf::WhileOp::create(
        b, ValueRange(first).getTypes(), first, [](OpBuilder &, Location, ValueRange) {},
        [](OpBuilder &inside, Location at, ValueRange ids) {
          scf::YieldOp::create(inside, at, ids);
        });
    Block *body = loop.getBeforeBody();
    body->getOperations().splice(body->end(), loop->getBlock()->getOperations(), ops.begin(),
                                 ops.end());
    body->walk([&](ProgramIdOp id) { id.replaceAllUsesWith(body->getArgument(id.getAxis())); });

    b.setInsertionPointToEnd(body);
    if (loop->getParentOp() == producer) {
      Value index = ReserveOp::create(b, i32, channel);
      CancelOp::create(b, StageOp::create(b, answer, ring, index), channel, index);
      CommitOp::create(b, channel, index, Value());
    }
    Value index = ReceiveOp::create(b, i32, channel);
    auto next = CancelledOp::create(b, b.getI1Type(), i32, i32, i32,
                                    StageOp::create(b, answer, ring, index));
    ReleaseOp::create(b, channel, index, Value(), /*after_loads=*/true, /*fences=*/true);
    scf::ConditionOp::create(b, next.getSucceeded(), next.getResults().drop_front());
  }
}

} // namespace heddle::tile
