#include "compiler/tensor/Passes.h"
#include "compiler/tensor/transforms/Inline.h"

namespace heddle::fused {
#define GEN_PASS_DEF_FORMMAPS
#include "compiler/tensor/Passes.h.inc"

namespace {

/// Builds the map for one op. Sizes are made on the host, in front of it.
class MapBuilder {
public:
  explicit MapBuilder(Operation *op) : host(op->getLoc(), op), b(host) {}

  MapOp build(array::ScatterOp op) {
    SmallVector<Value> sizes = sizesOf(host, op.getValues());
    start(op, sizes, op.getDestination());
    Value value = createLoad(b, op.getValues(), loops, sizes);
    YieldOp::create(b, ValueRange{value, createLoad(b, op.getPositions(), loops, sizes)});
    return map;
  }

  MapOp build(linalg::GenericOp op) {
    SmallVector<Value> extents = extentsOf(op);
    ValueRange parallel = ArrayRef(extents).take_front(op.getNumParallelLoops());
    start(op, parallel, {});
    Block &body = *op.getBody();
    auto combine = body.getTerminator()->getOperand(0).getDefiningOp<array::CombineOp>();
    if (!combine) {
      YieldOp::create(b, copyBody(op, extents, body.getTerminator()->getOperands()));
      return map;
    }

    auto firsts = llvm::map_to_vector(op.getOutputs(), [&](Value first) -> Value {
      return createLoad(b, first, loops, parallel);
    });
    Algebra algebra;
    SmallVector<Index> reduced = algebra.ofSizes(ArrayRef(extents).drop_front(parallel.size()));
    if (productOf(reduced) == 1) {
      loops.resize(extents.size(), algebra.emit(b, 0));
      llvm::append_range(firsts, copyBody(op, extents, combine.getElements()));
      YieldOp::create(b, cloneBody(b, combine.getCombiner(), firsts));
      return map;
    }
    auto reduce = ReduceOp::create(b, combine.getResultTypes(), algebra.emit(b, productOf(reduced)),
                                   firsts, combine.getCommutative());
    YieldOp::create(b, reduce.getResults());
    Value step = startElements(b, reduce.getElements());
    for (const Index &index : algebra.unflatten(algebra.of(step), reduced))
      loops.push_back(algebra.emit(b, index));
    YieldOp::create(b, copyBody(op, extents, combine.getElements()));

    reduce.getCombiner().takeBody(combine.getCombiner());
    Operation *yield = reduce.getCombiner().front().getTerminator();
    b.setInsertionPoint(yield);
    YieldOp::create(b, yield->getOperands());
    yield->erase();
    return map;
  }

  /// Replaces what the body still holds of the other dialects.
  void finish() {
    map.walk([&](Operation *op) {
      b.setLoc(op->getLoc());
      b.setInsertionPoint(op);
      auto index = dyn_cast<linalg::IndexOp>(op);
      if (!index && !isa<array::ReadOp>(op))
        return;
      op->getResult(0).replaceAllUsesWith(index ? loops[index.getDim()]
                                                : load(cast<array::ReadOp>(op)));
      op->erase();
    });
    // First totals are mostly a fill, which the passes after this one want to see as a constant.
    for (LoadOp load : opsIn<LoadOp>(map))
      if (auto source = load.getSource().getDefiningOp<MapOp>();
          source && !source.getInto() &&
          llvm::all_of(source.getBody()->without_terminator(), llvm::IsaPred<arith::ConstantOp>))
        inlineLoad(load);
    tidy(map);
  }

private:
  void start(Operation *op, ValueRange extents, Value into) {
    map = MapOp::create(host, op->getResultTypes(), extents, into);
    map.setStrategyAttr(op->getAttrOfType<DictionaryAttr>(strategyAttr));
    host.setInsertionPoint(map);
    b.setInsertionPointToStart(map.getBody());
    loops.assign(map.getBody()->args_begin(), map.getBody()->args_end());
  }

  /// From the results before the inputs, and from any operand that has it as a constant.
  SmallVector<Value> extentsOf(linalg::GenericOp op) {
    SmallVector<Value> extents(op.getNumLoops());
    for (OpOperand &operand : op->getOpOperands())
      for (auto [size, index] : llvm::zip(sizesOf(host, operand.get()),
                                          op.getMatchingIndexingMap(&operand).getResults()))
        if (auto loop = dyn_cast<AffineDimExpr>(index)) {
          Value &extent = extents[loop.getPosition()];
          if (!extent || (!getConstantIntValue(extent) &&
                          (getConstantIntValue(size) || op.isDpsInit(&operand))))
            extent = size;
        }
    return extents;
  }

  SmallVector<Value> copyBody(linalg::GenericOp op, ValueRange extents, ValueRange results) {
    IRMapping mapping;
    for (OpOperand *input : op.getDpsInputOperands()) {
      SmallVector<Value> indices, sizes = sizesOf(host, input->get());
      for (auto [size, index] : llvm::zip(sizes, op.getMatchingIndexingMap(input).getResults())) {
        auto loop = dyn_cast<AffineDimExpr>(index);
        indices.push_back(loop ? loops[loop.getPosition()] : arith::ConstantIndexOp::create(b, 0));
        size = loop ? extents[loop.getPosition()] : size;
      }
      mapping.map(op.getMatchingBlockArgument(input), createLoad(b, input->get(), indices, sizes));
    }
    for (Operation &inner : op.getBody()->without_terminator())
      if (!isa<array::CombineOp>(inner))
        b.clone(inner, mapping);
    return llvm::map_to_vector(results, [&](Value v) { return mapping.lookupOrDefault(v); });
  }

  Value load(array::ReadOp read) {
    SmallVector<Value> sizes = sizesOf(host, read.getSource());
    Value guard;
    if (read.getFill())
      for (auto [index, size] : llvm::zip(read.getIndices(), sizes)) {
        Value inside = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, index, size);
        guard = guard ? arith::AndIOp::create(b, guard, inside) : inside;
      }
    return createLoad(b, read.getSource(), read.getIndices(), sizes, guard,
                      guard ? read.getFill() : Value());
  }

  ImplicitLocOpBuilder host, b;
  MapOp map;
  SmallVector<Value> loops;
};

struct FormMaps : impl::FormMapsBase<FormMaps> {
  void runOnOperation() override {
    // In order, so that a source is already a map and has its sizes.
    getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) {
      auto generic = dyn_cast<linalg::GenericOp>(op);
      if (!generic && !isa<array::ScatterOp>(op))
        return WalkResult::advance();
      if (cast<ShapedType>(op->getOperands().back().getType()).getRank() > maxRank) {
        op->emitError("a tensor may have at most ") << maxRank << " dimensions";
        signalPassFailure();
        return WalkResult::interrupt();
      }
      MapBuilder builder(op);
      op->replaceAllUsesWith(generic ? builder.build(generic)
                                     : builder.build(cast<array::ScatterOp>(op)));
      builder.finish();
      op->erase();
      return WalkResult::skip();
    });
  }
};

} // namespace
} // namespace heddle::fused
