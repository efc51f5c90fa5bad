#include "compiler/tensor/Passes.h"
#include "compiler/tensor/analysis/Uses.h"
#include "compiler/tensor/transforms/Inline.h"

namespace heddle::fused {
#define GEN_PASS_DEF_PADOPERANDS
#include "compiler/tensor/Passes.h.inc"

namespace {

/// A copy pays once each element is multiplied this often.
constexpr int64_t leastReuse = 256;

void pad(LoadOp load, MapOp dot, int64_t length) {
  ImplicitLocOpBuilder b(load.getLoc(), launchOf(dot)[0]);
  Algebra algebra;
  auto sizes = llvm::map_to_vector(algebra.sizesOf(load),
                                   [&](const Index &size) { return algebra.emit(b, size); });
  SmallVector<Value> extents = sizes;
  extents.back() = createIndex(b, length);
  // The load keeps its sizes, so a dynamic dimension stays dynamic even if its size is a constant.
  SmallVector<int64_t> shape(load.getSource().getType().getShape());
  shape.back() = length;
  MapOp copy = startMap(b, load.getSource().getType().clone(shape), extents);
  ValueRange indices = copy.getBody()->getArguments();
  Value inside = isBelow(b, indices.back(), sizes.back());
  YieldOp::create(b, createLoad(b, load.getSource(), indices, sizes, inside));
  tidy(copy);
  load.emitRemark("rows of ") << load.getSource().getType().getShape().back()
                              << " are not aligned, so the matmul reads a copy padded to "
                              << length;
  load.getSourceMutable().assign(copy.getResult(0));
  load.setPadded(true);
}

/// Whether the chip's best instruction for an operand needs it adjacent along the depth, and it is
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

void transpose(LoadOp load, MapOp dot) {
  ImplicitLocOpBuilder b(load.getLoc(), launchOf(dot)[0]);
  auto turned = [](ValueRange values) {
    SmallVector<Value> all(values);
    std::swap(all.end()[-1], all.end()[-2]);
    return all;
  };
  SmallVector<Value> sizes = sizesOf(b, load.getSource());
  MapOp copy = createMap(b, load.getType(), turned(sizes));
  YieldOp::create(b,
                  createLoad(b, load.getSource(), turned(copy.getBody()->getArguments()), sizes));
  load.emitRemark("matrix instructions cannot read these bytes across their depth, so the matmul "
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
    auto dot = cast<ReduceOp>(nest.reductions[0]);
    SetVector<Value> operands;
    for (const auto &pair : nest.dots)
      operands.insert_range(pair);
    for (Value operand : operands) {
      auto load = operand.getDefiningOp<LoadOp>();
      if (!load || load.getGuard() || load.getIndices().empty())
        continue;
      int64_t length = load.getSource().getType().getShape().back();
      int64_t vector = tile::chipOf(map).vectorBytes / bytesOf(load.getType());
      Value index = load.getIndices().back();
      bool isSummed = index == stepOf(dot);
      Variables own = nest.dependence.of(index);
      // The rows must be all of one side of the tile, so that its mask can be widened to theirs.
      bool isWholeSide = isSummed ? nest.algebra.of(dot.getExtent()) == length
                                  : isa<BlockArgument>(index) && nest.countOf(own) == length &&
                                        (own == nest.rows || own == nest.columns);
      Index reuse = nest.countOf(nest.all & ~nest.dependence.of(operand));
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
