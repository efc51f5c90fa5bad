#include "compiler/tile/analysis/Slice.h"
#include "compiler/tile/analysis/Ties.h"
#include "compiler/tile/ir/Channel.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_SPECIALIZEWARPS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// Copies the slice's part of an op. What control flow carries beyond that becomes a dummy.
void copySlice(ImplicitLocOpBuilder &b, const Slice &slice, Operation *op, IRMapping &mapping,
               Value dummy) {
  bool isTerminator = op->hasTrait<OpTrait::IsTerminator>();
  if (!isTerminator && !slice.ops.contains(op))
    return;
  auto typeOf = [&](Value value) {
    return slice.values.contains(value) ? value.getType() : dummy.getType();
  };
  Operation *copy = b.cloneWithoutRegions(*op, mapping);
  for (const Tie &tie : tiesOf(isTerminator ? op->getParentOp() : op))
    for (OpOperand *source : tie.sources)
      if (source->getOwner() == op && !slice.values.contains(tie.values[0]))
        copy->setOperand(source->getOperandNumber(), dummy);
  for (auto [region, into] : llvm::zip(op->getRegions(), copy->getRegions())) {
    for (auto [result, made] : llvm::zip(op->getResults(), copy->getResults()))
      made.setType(typeOf(result));
    if (region.empty())
      continue;
    OpBuilder::InsertionGuard guard(b);
    Block *block = b.createBlock(&into);
    for (BlockArgument argument : region.getArguments())
      mapping.map(argument,
                  block->addArgument(tieOf(argument) ? typeOf(argument) : argument.getType(),
                                     argument.getLoc()));
    for (Operation &inner : region.front())
      copySlice(b, slice, &inner, mapping, dummy);
  }
}

/// Each of the producer's threads takes the elements of the consumers that it stands for.
void fitLayouts(ProducerOp producer) {
  Builder b(producer);
  producer->setAttr(numWarpsAttr, b.getI32IntegerAttr(warpsOf(producer)));
  ThreadBits threads = threadBitsOf(producer);
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](RankedTensorType tile) -> Type {
    if (!tile.getEncoding() || layoutOf(tile).bases(Layout::Lane).empty())
      return tile;
    const Layout &layout = layoutOf(tile);
    return withLayout(tile,
                      Layout::distributed(layout.all(), layout.bases(Layout::Lane),
                                          layout.bases(Layout::Warp).take_front(threads.warps)));
  });
  replacer.addReplacement([&](DenseElementsAttr constant) -> Attribute {
    return constant.reshape(cast<ShapedType>(replacer.replace(constant.getType())));
  });
  replacer.recursivelyReplaceElementsIn(producer, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  // A block can be copied in any layout.
  producer.walk([&](AsyncCopyOp copy) {
    if (copy.getAddress().getDefiningOp<BlockOp>() && !copy.getMask() &&
        layoutOf(copy.getTile()).redundantThreads()) {
      Run run = copy.getRunOrDefault();
      run.vector = int64_t(1) << std::popcount(
                       vectorBits(layoutOf(copy.getTile()), copy.getTile().getShape(), run));
      Layout layout = coalescedLayout(copy.getTile().getShape(), run, threads);
      if (vectorBits(layout, copy.getTile().getShape(), copy.getRunOrDefault()) ==
          vectorBits(layoutOf(copy.getTile()), copy.getTile().getShape(), run))
        copy.setTile(withLayout(copy.getTile(), layout));
    }
  });
}

struct SpecializeWarps : impl::SpecializeWarpsBase<SpecializeWarps> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    bool asked = false;
    kernel.walk([&](scf::ForOp loop) { asked |= bool(loop->removeAttr(specializeAttr)); });
    ProducerOp producer = producerOf(kernel);
    if (asked && !producer)
      kernel.emitRemark("warps are not specialised: no load can run apart from the rest");
    if (!producer || !producer.getBody()->empty())
      return;

    SmallVector<Operation *> fills;
    kernel.walk([&](ReserveOp reserve) { llvm::append_range(fills, fillOf(reserve)); });
    Slice slice;
    for (Operation *op : fills)
      slice.add(op);
    auto b = ImplicitLocOpBuilder::atBlockEnd(producer.getLoc(), producer.getBody());
    Value dummy = arith::ConstantIntOp::create(b, 0, 1);
    IRMapping mapping;
    for (Operation &op : kernel.front().without_terminator())
      if (!isa<AllocOp>(op))
        copySlice(b, slice, &op, mapping, dummy);
    if (llvm::any_of(fills, llvm::IsaPred<AsyncCopyOp>)) {
      AsyncCommitOp::create(b);
      AsyncWaitOp::create(b, ValueRange(), /*pending=*/0);
    }
    fitLayouts(producer);
    for (Operation *op : llvm::reverse(fills))
      op->erase();
    kernel.emitRemark("one producer ")
        << (producer.getSingleWarp() ? "warp " : "") << "fills the rings for " << numWarpsOf(kernel)
        << " consumer warps, with " << shareRegisters(producer).consumer << " registers each";
  }
};

} // namespace
} // namespace heddle::tile
