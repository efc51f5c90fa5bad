#include "compiler/tile/transforms/LayoutTransfer.h"

#include "compiler/tile/transforms/Rearrange.h"

namespace heddle::tile {

static Layout joined(const Layout &half) {
  Layout shifted = half.rename([](Bits basis) { return basis << 1; });
  return Layout::distributed(shifted.all() | 1, shifted.bases(Layout::Lane),
                             shifted.bases(Layout::Warp));
}

static Layout transposed(const Layout &layout, const Shape &shape, ArrayRef<int32_t> order) {
  return layout.rename([&](Bits basis) { return shape.transpose(basis, order); });
}

bool keepsLayout(Operation *op) {
  return op->hasTrait<OpTrait::Elementwise>() || isa<ScanOp, MapOp>(op);
}

Layout pairedLayout(const Layout &layout) {
  ArrayRef<Bits> registers = layout.bases(Layout::Register);
  if (registers.empty() || registers.front() == 1)
    return layout.gathering(1);
  Bits other = registers.front();
  return layout.rename(
      [&](Bits basis) { return basis == 1 ? other : (basis == other ? 1 : basis); });
}

std::optional<Layout> resultLayout(Operation *op, const Layout &operand) {
  return TypeSwitch<Operation *, std::optional<Layout>>(op)
      .Case([&](ReshapeOp) { return operand; })
      .Case(
          [&](TransposeOp t) { return transposed(operand, shapeOf(t.getSource()), t.getOrder()); })
      .Case([&](ReduceOp reduce) {
        return operand.without(shapeOf(reduce.getSources()[0]).field(reduce.getAxis()));
      })
      .Case([&](JoinOp) { return joined(operand); })
      .Case([&](SplitOp) { return pairedLayout(operand).without(1); })
      .Default([](Operation *) { return std::nullopt; });
}

std::optional<Layout> operandLayout(Operation *op, const Layout &result) {
  if (keepsLayout(op) || isa<ReshapeOp>(op))
    return result;
  return TypeSwitch<Operation *, std::optional<Layout>>(op)
      .Case(
          [&](TransposeOp t) { return transposed(result, shapeOf(t), inverseOrder(t.getOrder())); })
      .Case([&](BroadcastOp broadcast) {
        return result.without(shapeOf(broadcast).fieldsMissingFrom(shapeOf(broadcast.getSource())));
      })
      .Case([&](JoinOp) { return pairedLayout(result).without(1); })
      .Case([&](SplitOp) { return joined(result); })
      .Default([](Operation *) { return std::nullopt; });
}

} // namespace heddle::tile
