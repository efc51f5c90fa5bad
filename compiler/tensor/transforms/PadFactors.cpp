#include "compiler/tensor/Passes.h"
#include "compiler/tensor/transforms/Inline.h"

namespace heddle::fused {
#define GEN_PASS_DEF_PADFACTORS
#include "compiler/tensor/Passes.h.inc"

namespace {

/// A copy pays once each element is multiplied this often.
constexpr int64_t leastReuse = 256;

void pad(LoadOp load, MapOp product, int64_t length) {
  ImplicitLocOpBuilder b(load.getLoc(), product);
  Algebra algebra;
  auto sizes = llvm::map_to_vector(algebra.sizesOf(load),
                                   [&](const Index &size) { return algebra.emit(b, size); });
  SmallVector<Value> extents = sizes;
  extents.back() = arith::ConstantIndexOp::create(b, length);
  SmallVector<int64_t> shape(load.getSource().getType().getShape());
  shape.back() = length;
  auto copy = MapOp::create(b, TypeRange(load.getSource().getType().clone(shape)), extents);
  b.setInsertionPointToStart(copy.getBody());
  ValueRange indices = copy.getBody()->getArguments();
  Value inside = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, indices.back(), sizes.back());
  YieldOp::create(b, createLoad(b, load.getSource(), indices, sizes, inside).getResult());
  tidy(copy);
  load.emitRemark("rows of ") << load.getSource().getType().getShape().back()
                              << " are not aligned, so the product reads a copy padded to "
                              << length;
  load.getSourceMutable().assign(copy.getResult(0));
  load.setPadded(true);
}

struct PadFactors : impl::PadFactorsBase<PadFactors> {
  using Base::Base;

  void padFactors(MapOp map) {
    Nest nest(map);
    if (nest.kind != Kind::Matmul)
      return;
    auto product = cast<ReduceOp>(nest.reductions[0]);
    std::array factors = *factorsOf(product);
    for (Value factor : factors) {
      auto load = factor.getDefiningOp<LoadOp>();
      if (!load || load.getGuard() || load.getIndices().empty())
        continue;
      int64_t length = load.getSource().getType().getShape().back();
      int64_t vector = tile::chipOf(map).vectorBytes / bytesOf(load.getType());
      Value index = load.getIndices().back();
      bool isSummed = index == product.getElements().getArgument(0);
      Variables own = nest.dependence.of(index);
      // The rows must be all of one side of the tile, so that its mask can be widened to theirs.
      bool isWholeSide = isSummed ? nest.algebra.of(product.getExtent()) == length
                                  : isa<BlockArgument>(index) && nest.countOf(own) == length &&
                                        (own == nest.rows || own == nest.columns);
      Index reuse = nest.countOf(nest.all & ~nest.dependence.of(factor));
      if ((isSummed ? reduction : parallel) && isWholeSide && length % vector &&
          reuse.constant().value_or(leastReuse) >= leastReuse)
        pad(load, map, int64_t(llvm::alignTo(length, vector)));
    }
  }

  void runOnOperation() override {
    for (MapOp map : opsIn<MapOp>(getOperation()))
      padFactors(map);
  }
};

} // namespace
} // namespace heddle::fused
