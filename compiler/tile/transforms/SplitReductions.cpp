#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"

namespace heddle::tile {
#define GEN_PASS_DEF_SPLITREDUCTIONS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// Up to this many partial results, reading them all is quicker than shuffling them.
constexpr unsigned maxRegisterBits = 3;

SmallVector<Value> reduceBits(ImplicitLocOpBuilder &b, ReduceOp op, ValueRange tiles, Bits bits) {
  SmallVector<Value> sources;
  SmallVector<Type> types;
  for (Value tile : tiles) {
    RankedTensorType type = tileOf(sources.emplace_back(moveBitsLast(b, tile, bits)));
    types.push_back(withLayout(type.clone({type.getDimSize(0), 1}), layoutOf(tile).without(bits)));
  }
  auto reduce = ReduceOp::create(b, types, sources, 1, op.getCommutative());
  b.cloneRegionBefore(op.getCombiner(), reduce.getCombiner(), reduce.getCombiner().end());
  return reduce.getResults();
}

/// Each warp gets all of `bits`: in registers, and if they are many, in lanes that hold copies.
Layout gatherFromWarps(const Layout &partial, Bits bits) {
  BitList lanes(partial.bases(Layout::Lane)), spare = splitBits(bits);
  for (Bits &lane : lanes)
    if (!lane && spare.size() > maxRegisterBits)
      lane = spare.pop_back_val();
  return Layout::distributed(partial.all(), lanes, partial.gathering(bits).bases(Layout::Warp));
}

void split(ReduceOp op) {
  Bits axis = shapeOf(op.getSources()[0]).field(op.getAxis());
  Bits warps = axis & layoutOf(op.getSources()[0]).mask(Layout::Warp);
  if (!warps)
    return;
  // If order matters, a warp can only combine elements that no other warp's come between.
  Bits local = axis & (op.getCommutative() ? ~warps : (warps & -warps) - 1);
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<Value> tiles = reduceBits(b, op, op.getSources(), local);
  Layout gathered = gatherFromWarps(layoutOf(tiles[0]), compress(warps, ~local));
  for (Value &tile : tiles)
    tile = convertLayout(b, tile, gathered);
  tiles = reduceBits(b, op, tiles, compress(axis, ~local));
  for (auto [result, tile] : llvm::zip(op.getResults(), tiles))
    result.replaceAllUsesWith(reshape(b, tile, tileOf(result).getShape()));
  op.erase();
}

struct SplitReductions : impl::SplitReductionsBase<SplitReductions> {
  void runOnOperation() override { getOperation().walk(split); }
};

} // namespace
} // namespace heddle::tile
