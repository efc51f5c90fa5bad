#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/explicit/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"

namespace heddle::tile {
#define GEN_PASS_DEF_PLACEOPERANDS
#include "compiler/tile/explicit/Passes.h.inc"

namespace {

/// Where each bit of K goes, so that `given` has the lanes of `wanted` in that dimension.
SmallVector<int32_t> matchDepth(const Layout &given, const Layout &wanted, const Shape &shape) {
  unsigned k = shape.rank() - 1;
  SmallVector<int32_t> to(std::popcount(shape.field(k)), -1);
  for (auto [has, wants] : llvm::zip(given.bases(Layout::Lane), wanted.bases(Layout::Lane)))
    if ((has & shape.field(k)) && (wants & shape.field(k)))
      to[std::countr_zero(has)] = std::countr_zero(wants);
  int32_t next = 0;
  for (int32_t &bit : to)
    for (; bit < 0; ++next)
      bit = llvm::is_contained(to, next) ? bit : next;
  return to;
}

/// Bit i of the position along `dim` becomes bit `to[i]`.
Value renameDepth(ImplicitLocOpBuilder &b, Value tile, unsigned dim, ArrayRef<int32_t> to) {
  if (llvm::is_sorted(to))
    return tile;
  int32_t rank = std::popcount(shapeOf(tile).all()), lowest = rank - 1 - shapeOf(tile).shift(dim);
  auto order = llvm::to_vector(llvm::seq(rank));
  for (auto [from, bit] : llvm::enumerate(to))
    order[lowest - bit] = lowest - int32_t(from);
  return reshape(b, permuteBits(b, tile, order), tileOf(tile).getShape());
}

void place(DotOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  DotSpace space(op);
  Layout a = space.operandLayout(DotSpace::A);
  if (isa<BufferType>(op.getB().getType())) {
    if (!isa<BufferType>(op.getA().getType()))
      op.getAMutable().assign(convertLayout(b, op.getA(), a));
    return;
  }
  unsigned last = op.getType().getRank() - 1;
  SmallVector<int32_t> to = matchDepth(layoutOf(op.getA()), a, shapeOf(op.getA()));
  Value x = renameDepth(b, op.getA(), last, to), y = renameDepth(b, op.getB(), last - 1, to);
  if (layoutOf(x) == a && layoutOf(y) == space.operandLayout(DotSpace::B)) {
    op.getAMutable().assign(x);
    op.getBMutable().assign(y);
    return;
  }
  op->removeAttr(asWrittenAttr);
  op.emitWarning("the operands of this dot are moved: ")
      << chipOf(op).name << " has no instruction here that takes them in their layouts";
}

struct PlaceOperands : impl::PlaceOperandsBase<PlaceOperands> {
  void runOnOperation() override {
    for (DotOp op : collectOps<DotOp>(getOperation()))
      if (op->hasAttr(asWrittenAttr))
        place(op);
  }
};

} // namespace
} // namespace heddle::tile
