#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/tensor_memory/Handovers.h"
#include "compiler/tile/transforms/Channels.h"
#include "compiler/tile/transforms/Passes.h"

#include "mlir/IR/Iterators.h"

namespace heddle::tile {
#define GEN_PASS_DEF_USETENSORMEMORY
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// The fastest slots that leave the most blocks on a multiprocessor, and the columns that one block
/// may have. A persistent block that waited for columns could hold up its partner for good.
std::pair<Slots, int> chooseSlots(func::FuncOp kernel, ProducerOp producer) {
  constexpr int mostBlocks = 4;
  const Chip &chip = chipOf(kernel);
  std::array candidates = {Slots(kernel, Packing::Apart), Slots(kernel, Packing::Packed)};
  int64_t blocks = producer ? producer.getBlocks() : residentBlocks(kernel);
  for (int count = mostBlocks; count > 0; count /= 2)
    for (const Slots &slots : candidates)
      if (count <= std::max<int64_t>(blocks, 1) && slots.columns() * count <= chip.tensorColumns) {
        if (producer)
          producer.setBlocks(count);
        return {slots, chip.tensorColumns / count};
      }
  kernel.emitRemark("to fit in tensor memory, accumulators wait in registers between dots");
  if (producer)
    producer.setBlocks(1);
  return {Slots(kernel, Packing::Alone), chip.tensorColumns};
}

/// Whether one thread can follow the kernel's control flow by itself, to each use of tensor memory.
bool canIssueApart(func::FuncOp kernel, const Residents &residents) {
  Slice slice;
  for (const Resident &resident : residents.accumulators)
    for (Operation *op : llvm::concat<Operation *const>(resident.accesses, resident.dots))
      slice.add(isa<TensorDotOp>(op) ? op : op->getParentOp());
  for (const Issue &issue : residents.issues)
    slice.add(issue.first);
  WriteOrder order(kernel);
  return !slice.hasTiles() && llvm::all_of(slice.ops, [&](Operation *op) {
    if (auto load = dyn_cast<LoadOp>(op))
      return !load.getIsVolatile() && llvm::all_of(order.before(load), [&](Operation *write) {
        return isa<BarrierOp>(write) || (onlyWrites(write) && load->hasAttr(apartAttr));
      });
    return isa<scf::SCFDialect>(op->getDialect()) ||
           isa<AllocOp, ReceiveOp, TensorDotOp, TensorCopyOp>(op) ||
           (isMemoryEffectFree(op) && !op->getNumRegions());
  });
}

void moveToIssuers(func::FuncOp kernel, ProducerOp producer, IssuerOps all) {
  int twins = 0;
  for (SetVector<Operation *> &ops : all) {
    if (ops.empty())
      continue;
    Slice slice;
    for (Operation *op : ops)
      slice.add(op);
    for (Operation *step : joinBeforeWrites(kernel, slice)) {
      ops.insert(step);
      slice.add(step);
    }
    ImplicitLocOpBuilder b(kernel.getLoc(), producer);
    for (Operation *op : slice.ops)
      if (isa<AllocOp>(op) && !op->hasAttr(twinAttr) &&
          (op->getParentOp() != kernel || producer->isBeforeInBlock(op)))
        op->setAttr(twinAttr, b.getI32IntegerAttr(twins++));
    auto issuer = IssuerOp::create(b);
    Block &body = issuer.getRegion().emplaceBlock();
    copyToRole(issuer, /*warps=*/1, slice);
    issuer.walk([](ReceiveOp receive) { receive.setParty(Party::Issuer); });
    // Its arrivals must land before the block gives up its shared memory.
    Value own =
        openChannel(builderAtTop(kernel), /*stages=*/1, /*commits=*/1, /*releases=*/1).getChannel();
    b.setInsertionPointToEnd(&body);
    CommitOp::create(b, own, ReserveOp::create(b, own, Party::Issuer), Value(), Party::Issuer);
    ReceiveOp::create(b, own, /*fences=*/false, Party::Issuer);
  }
  kernel.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (llvm::any_of(all, [&](const auto &ops) { return ops.contains(op); }) ||
        (isa<ViewOp, StageOp>(op) && op->use_empty()))
      op->erase();
  });
}

struct UseTensorMemory : impl::UseTensorMemoryBase<UseTensorMemory> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (!hasTensorDots(kernel))
      return;
    ProducerOp producer = producerOf(kernel);
    auto [slots, columns] = chooseSlots(kernel, producer);

    // The channels that are open already have a barrier, which serves the new ones too.
    ImplicitLocOpBuilder top = builderAtTop(kernel);
    openTensorMemory(top, kernel);
    if (kernel.getOps<OpenChannelOp>().empty())
      BarrierOp::create(top);
    Operation *opened = *kernel.getOps<BarrierOp>().begin();
    top.setInsertionPoint(producer ? producer : opened->getNextNode());
    Operation *mark = AsyncFenceOp::create(top);
    top.setInsertionPoint(mark);
    Residents residents(slots, top);
    mark->erase();

    bool hasIssuers = producer && !producer.getSingleWarp() && canIssueApart(kernel, residents);
    IssuerOps ops = addHandovers(kernel, residents, hasIssuers, columns - slots.columns());
    if (hasIssuers)
      moveToIssuers(kernel, producer, ops);
    size_t issuers = llvm::range_size(kernel.getOps<IssuerOp>());
    kernel.emitRemark("tiles take ")
        << allocateTensorMemory(kernel).totalBytes / tensorColumnBytes
        << " columns of tensor memory, and "
        << std::array{"the consumers' leader starts", "a warp of its own starts",
                      "two warps of their own start"}[issuers]
        << " the MMAs";
  }
};

} // namespace
} // namespace heddle::tile
