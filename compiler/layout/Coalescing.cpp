#include "compiler/layout/Coalescing.h"

namespace heddle {

Layout distributeInOrder(Bits all, ArrayRef<Bits> order, ThreadBits threads) {
  BitList bases(order);
  bases.resize(threads.lanes + threads.warps);
  ArrayRef<Bits> list = bases;
  return Layout::distributed(all, list.take_front(threads.lanes), list.take_back(threads.warps));
}

Layout coalescedLayout(const Shape &shape, Run run, ThreadBits threads) {
  // A narrower vector is better than idle threads.
  int64_t perThread = (int64_t(shape.all()) + 1) >> (threads.lanes + threads.warps);
  Bits vector = shape.leading(run.dim, std::clamp<int64_t>(perThread, 1, run.vector));
  return distributeInOrder(
      shape.all(), bitsInOrder({shape.field(run.dim) & ~vector, shape.all() & ~vector}), threads);
}

Bits vectorBits(const Layout &layout, const Shape &shape, Run run) {
  int64_t width = run.vector;
  while (shape.leading(run.dim, width) & ~layout.mask(Layout::Register))
    width /= 2;
  return shape.leading(run.dim, width);
}

int64_t globalAccessCost(const Layout &layout, const Shape &shape, Run run, int elementBytes) {
  // An instruction brings an address and a predicate with it, and a sector is slower than a bank.
  constexpr int sectorBytes = 32, weight = 3;
  Bits sector = shape.leading(run.dim, std::min<int64_t>(run.length, sectorBytes / elementBytes));
  int64_t instructions = layout.numRegisters() >> std::popcount(vectorBits(layout, shape, run));
  return weight * instructions * (1 + (1 << std::popcount(layout.mask(Layout::Lane) & ~sector)));
}

} // namespace heddle
