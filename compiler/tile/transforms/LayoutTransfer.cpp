#include "compiler/tile/transforms/LayoutTransfer.h"

#include "compiler/tile/transforms/Rearrange.h"

namespace heddle::tile {

static Layout joined(const Layout &half) {
  Layout shifted = half.rename([](Bits basis) { return basis << 1; });
  return Layout::distributed(shifted.all() | 1, shifted.bases(Layout::Lane),
                             shifted.bases(Layout::Warp));
}

bool keepsLayout(Operation *op) { return isElementwise(op) || isa<ScanOp, MapOp>(op); }

Layout pairedLayout(const Layout &layout) {
  ArrayRef<Bits> registers = layout.bases(Layout::Register);
  if (registers.empty() || registers.front() == 1)
    return layout.gathering(1);
  Bits other = registers.front();
  return layout.rename(
      [&](Bits basis) { return basis == 1 ? other : (basis == other ? 1 : basis); });
}

std::optional<Layout> resultLayout(Operation *op, const Layout &operand) {
  if (isa<ReshapeOp>(op))
    return operand;
  if (auto turn = dyn_cast<TransposeOp>(op))
    return operand.rename(
        [&](Bits basis) { return shapeOf(turn.getSource()).transpose(basis, turn.getOrder()); });
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return operand.without(shapeOf(reduce.getSources()[0]).field(reduce.getAxis()));
  if (isa<JoinOp>(op))
    return joined(operand);
  if (isa<SplitOp>(op))
    return pairedLayout(operand).without(1);
  return std::nullopt;
}

std::optional<Layout> operandLayout(Operation *op, const Layout &result) {
  if (keepsLayout(op) || isa<ReshapeOp>(op))
    return result;
  if (isa<TransposeOp, BroadcastOp>(op))
    return result.rename([&](Bits basis) { return sourceIndex(op, basis); });
  if (isa<JoinOp>(op))
    return pairedLayout(result).without(1);
  if (isa<SplitOp>(op))
    return joined(result);
  return std::nullopt;
}

} // namespace heddle::tile
