#include "compiler/tensor/Passes.h"
#include "compiler/tensor/analysis/Uses.h"
#include "compiler/tensor/transforms/Inline.h"

namespace heddle::fused {
#define GEN_PASS_DEF_PADOPERANDS
#include "compiler/tensor/Passes.h.inc"

namespace {

/// A copy pays once each element is multiplied this often.
constexpr int64_t leastReuse = 256;

void pad(LoadOp load, MapOp product, int64_t length) {
  ImplicitLocOpBuilder b(load.getLoc(), launchOf(product)[0]);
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

/// Whether the chip's best instruction for a factor needs it adjacent along the depth, and it is
/// not.
bool liesAcross(Nest &nest, LoadOp load) {
  const MatrixInstruction *instruction =
      load.getType().isInteger(8)
          ? tile::chipOf(load).findMatrixInstruction(MatrixInput::Int8, true)
          : nullptr;
  return instruction && !instruction->readsTransposed && load.getIndices().size() > 1 &&
         load.getIndices().drop_back().back() == stepOf(nest.reductions[0]) &&
         countOf(load.getSource()) &&
         load.getSource().getType().getShape().drop_back().back() % 16 == 0;
}

void transpose(LoadOp load, MapOp product) {
  ImplicitLocOpBuilder b(load.getLoc(), launchOf(product)[0]);
  auto turned = [](ValueRange values) {
    SmallVector<Value> all(values);
    std::swap(all.end()[-1], all.end()[-2]);
    return all;
  };
  SmallVector<Value> sizes = sizesOf(b, load.getSource());
  MapOp copy = createMap(b, load.getType(), turned(sizes));
  YieldOp::create(
      b,
      createLoad(b, load.getSource(), turned(copy.getBody()->getArguments()), sizes).getResult());
  load.emitRemark("matrix instructions cannot read these bytes across their depth, so the product "
                  "reads a transposed copy");
  load.getSourceMutable().assign(copy.getResult(0));
  load.getIndicesMutable().assign(turned(load.getIndices()));
}

struct PadOperands : impl::PadOperandsBase<PadOperands> {
  using Base::Base;

  void padOperands(MapOp map) {
    Nest nest(map);
    if (nest.kind != Kind::Matmul)
      return;
    auto product = cast<ReduceOp>(nest.reductions[0]);
    SetVector<Value> factors;
    for (const auto &pair : nest.products)
      factors.insert_range(pair);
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
      if (reuse.constant().value_or(leastReuse) < leastReuse)
        continue;
      if (liesAcross(nest, load))
        transpose(load, map);
      else if ((isSummed ? reduction : parallel) && isWholeSide && length % vector)
        pad(load, map, int64_t(llvm::alignTo(length, vector)));
    }
  }

  void runOnOperation() override {
    for (MapOp map : opsIn<MapOp>(getOperation()))
      padOperands(map);
  }
};

} // namespace
} // namespace heddle::fused
