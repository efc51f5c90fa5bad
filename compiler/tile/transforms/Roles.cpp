#include "compiler/layout/TensorMemory.h"
#include "compiler/tile/analysis/Ties.h"
#include "compiler/tile/transforms/Channels.h"

namespace heddle::tile {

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

/// Each of a role's threads takes the elements of the consumers that it stands for.
void fitLayouts(Operation *role, int warps) {
  role->setAttr(numWarpsAttr, Builder(role).getI32IntegerAttr(warps));
  ThreadBits threads = threadBitsOf(role);
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](RankedTensorType tile) -> Type {
    if (!tile.getEncoding() || layoutOf(tile).bases(Layout::Lane).empty() ||
        isTensorLayout(layoutOf(tile)))
      return tile;
    const Layout &layout = layoutOf(tile);
    return withLayout(tile,
                      Layout::distributed(layout.all(), layout.bases(Layout::Lane),
                                          layout.bases(Layout::Warp).take_front(threads.warps)));
  });
  replacer.addReplacement([&](DenseElementsAttr constant) -> Attribute {
    return constant.reshape(cast<ShapedType>(replacer.replace(constant.getType())));
  });
  replacer.recursivelyReplaceElementsIn(role, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  // A block access can be copied in any layout.
  role->walk([&](AsyncCopyOp copy) {
    const Layout &old = layoutOf(copy.getTile());
    if (!copy.getAddress().getDefiningOp<BlockOp>() || copy.getMask() || !old.redundantThreads())
      return;
    Shape shape = copy.getTile().getShape();
    Run run = copy.getRunOrDefault();
    Bits vector = vectorBits(old, shape, run);
    Layout layout =
        coalescedLayout(shape, {run.dim, run.length, 1 << std::popcount(vector)}, threads);
    if (vectorBits(layout, shape, run) == vector)
      copy.setTile(withLayout(copy.getTile(), layout));
  });
}

} // namespace

void copyToRole(Operation *role, int warps, const Slice &slice) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(role->getLoc(), &role->getRegion(0).front());
  Value dummy = arith::ConstantIntOp::create(b, 0, 1);
  IRMapping mapping;
  for (Operation &op : role->getBlock()->without_terminator())
    if (!isa<AllocOp>(op) || role->isBeforeInBlock(&op))
      copySlice(b, slice, &op, mapping, dummy);
  fitLayouts(role, warps);
}

} // namespace heddle::tile
