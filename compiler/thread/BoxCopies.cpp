// The instructions into which a TMA copy falls.
#include "compiler/thread/Lowering.h"

namespace heddle::thread {

using namespace tile;

Value ranksOf(Lowering &l, Value buffer) {
  auto multicast = buffer.getDefiningOp<MulticastOp>();
  return multicast ? l.scalar(multicast.getRanks()) : Value();
}

SmallVector<BoxCopy> boxesOf(Lowering &l, Value buffer, Value block, Eviction eviction) {
  auto rows = block.getDefiningOp<RowsOp>();
  auto window = (rows ? rows.getWindow() : block).getDefiningOp<WindowOp>();
  if (!window) {
    l.refuse(*block.user_begin(), "needs a window");
    return {};
  }
  Shape shape = shapeOf(buffer);
  Bits covered = 0;
  for (auto [dim, side] : llvm::zip(window.getDims(), window.getBox()))
    covered |= dim < 0 ? 0 : shape.leading(dim, side);
  // A box of a few rows may begin inside the pattern of a swizzle, which TMA applies by itself.
  auto bytesTo = [&](Bits element) {
    Bits offset = layoutOf(buffer).offsetOf(element) * elementBytes(buffer);
    return rows && l.chip.tma ? offset & -l.chip.tma->sharedAlignment : offset;
  };
  Value start = l.scalar(buffer);
  if (rows) {
    BitList steps;
    for (Bits row : layoutOf(rows.getIndices()).threadBases()) {
      steps.push_back(bytesTo(row << shape.shift(0)));
      covered |= row << shape.shift(0);
    }
    start = l.b.advance(start, l.b.apply(steps, l.warpUniformThreadId()));
  }
  return llvm::map_to_vector(span(splitBits(shape.all() & ~covered)), [&](Bits first) {
    BoxCopy copy{{start, bytesTo(first)}, l.scalar(window.getMap())};
    for (auto [dim, coordinate] : llvm::zip(window.getDims(), window.getCoordinates()))
      if (!rows || dim != 0)
        copy.coordinates.push_back(
            l.b.add(l.scalar(coordinate), dim < 0 ? 0 : shape.coordinate(first, dim)));
    for (Bits row = 0; rows && row < gatheredRows; ++row)
      copy.coordinates.push_back(l.element(rows.getIndices(), shape.coordinate(first, 0) | row));
    copy.eviction = isEnabled(window, Feature::CacheHints) ? eviction : Eviction::Normal;
    copy.ranks = ranksOf(l, buffer);
    copy.picksRows = bool(rows);
    return copy;
  });
}

} // namespace heddle::thread
