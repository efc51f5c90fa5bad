#include "compiler/tensor/Passes.h"
#include "compiler/tensor/transforms/Inline.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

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

  /// Of a scan or a sort.
  template <typename Row, typename Op>
  MapOp buildRow(Op op) {
    SmallVector<Value> sizes = sizesOf(host, op.getSources()[0]), extents = sizes;
    size_t dim = op.getDim();
    if (auto type = cast<ShapedType>(op.getType(0)); !type.isDynamicDim(dim))
      extents[dim] = createIndex(host, type.getDimSize(dim));
    start(op, extents, {});
    auto types =
        llvm::map_to_vector(op.getResults(), [](Value v) { return getElementTypeOrSelf(v); });
    auto row = Row::create(b, types, sizes[dim], loops[dim]);
    YieldOp::create(b, row.getResults());
    loops[dim] = startElements(b, row.getElements());
    YieldOp::create(b, llvm::map_to_vector(op.getSources(), [&](Value source) {
                      return createLoad(b, source, loops, sizes);
                    }));
    if (!op.getRegion().empty())
      takeCombiner(row.getCombiner(), op.getRegion());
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

    auto firsts = llvm::map_to_vector(
        op.getOutputs(), [&](Value first) { return createLoad(b, first, loops, parallel); });
    Algebra algebra;
    SmallVector<Index> reduced = algebra.ofSizes(ArrayRef(extents).drop_front(parallel.size()));
    if (productOf(reduced) == 1) {
      loops.resize(extents.size(), createIndex(b, 0));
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
    takeCombiner(reduce.getCombiner(), combine.getCombiner());
    return map;
  }

  /// Replaces what the body still holds of the other dialects.
  void finish() {
    map.walk([&](Operation *op) {
      b.setLoc(op->getLoc());
      b.setInsertionPoint(op);
      if (auto index = dyn_cast<linalg::IndexOp>(op))
        tile::replaceOp(op, loops[index.getDim()]);
      else if (auto read = dyn_cast<array::ReadOp>(op))
        tile::replaceOp(op, load(read));
    });
    // First totals are mostly a fill, which the passes after this one want to see as a constant.
    for (LoadOp load : opsIn<LoadOp>(map))
      if (auto source = load.getSource().getDefiningOp<MapOp>();
          source && !source.getInto() &&
          llvm::all_of(source.getBody()->without_terminator(), llvm::IsaPred<arith::ConstantOp>))
        inlineLoad(load);
    tidy(map);
    // Tidying has moved each count out of its loop.
    for (array::UntilOp until : opsIn<array::UntilOp>(map)) {
      until->getParentOfType<ReduceOp>().getExtentMutable().assign(until.getCount());
      tile::replaceOp(until, until.getStep());
      tidy(map);
    }
  }

private:
  static void takeCombiner(Region &own, Region &given) {
    own.takeBody(given);
    Operation *yield = own.front().getTerminator();
    IRRewriter(yield).replaceOpWithNewOp<YieldOp>(yield, yield->getOperands());
  }

  void start(Operation *op, ValueRange extents, Value into) {
    map = startMap(b, op->getResultTypes(), extents, into);
    map.setStrategyAttr(op->getAttrOfType<DictionaryAttr>(strategyAttr));
    host.setInsertionPoint(map);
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
        indices.push_back(loop ? loops[loop.getPosition()] : createIndex(b, 0));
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
        Value inside = isBelow(b, index, size);
        guard = guard ? arith::AndIOp::create(b, guard, inside) : inside;
      }
    // One element can always be read. A guard would spread to all that it is made of.
    if (guard && countOf(read.getSource()) == 1) {
      SmallVector<Value> zeros(sizes.size(), createIndex(b, 0));
      return arith::SelectOp::create(b, guard, createLoad(b, read.getSource(), zeros, sizes),
                                     read.getFill());
    }
    return createLoad(b, read.getSource(), read.getIndices(), sizes, guard,
                      guard ? read.getFill() : Value());
  }

  ImplicitLocOpBuilder host, b;
  MapOp map;
  SmallVector<Value> loops;
};

/// A reduction that is the same all along a dimension is made once, and then repeated.
void reduceOnce(MapOp map) {
  auto repeats = [&](BlockArgument index) {
    return index.use_empty() &&
           getConstantIntValue(map.getExtents()[index.getArgNumber()]).value_or(0) > 1;
  };
  Block::BlockArgListType indices = map.getBody()->getArguments();
  if (map.getInto() || map.getOps<ReduceOp>().empty() || llvm::none_of(indices, repeats))
    return;
  ImplicitLocOpBuilder b(map.getLoc(), map);
  SubMap once(b, map, yielded(map.getRegion()).getTypes(), std::not_fn(repeats));
  once.map.setStrategyAttr(map.getStrategyAttr());
  map.removeStrategyAttr();
  for (Operation &op : *map.getBody())
    b.clone(op, once.mapping);
  b.setInsertionPoint(map.getBody()->getTerminator());
  for (OpOperand &element : map.getBody()->back().getOpOperands())
    element.set(once.load(b, element.getOperandNumber()));
  tidy(map);
}

/// Equal sizes must be one value for two loads, or two reductions, to be seen as one. Upstream's
/// hash ignores regions, so it would compare each map with every other of its shape. Each gets a
/// hash of what it is made from to tell them apart.
void mergeEqualOps(func::FuncOp function) {
  constexpr StringLiteral key = "fused.hash";
  IRRewriter rewriter(function.getContext());
  DenseMap<Value, size_t> hashes;
  auto hashOf = [&](Value tensor) {
    while (array::ReshapeOp reshape = plainReshapeOf(tensor))
      tensor = reshape.getSource();
    if (auto barrier = tensor.getDefiningOp<array::ReshapeOp>())
      return size_t(hash_value(barrier->getAttr(array::barrierAttr)));
    return isa<BlockArgument>(tensor) ? size_t(hash_value(tensor)) : hashes[tensor];
  };
  for (MapOp map : opsIn<MapOp>(function)) {
    size_t hash = 0;
    for (Operation &op : *map.getBody()) {
      hash = llvm::hash_combine(hash, op.getName());
      for (Value operand : op.getOperands())
        if (auto constant = operand.getDefiningOp<arith::ConstantOp>())
          hash = llvm::hash_combine(hash, constant.getValue());
    }
    for (LoadOp load : opsIn<LoadOp>(map))
      hash = llvm::hash_combine(hash, hashOf(load.getSource()));
    for (Value result : map.getResults())
      hashes[result] = hash;
    map->setAttr(key, rewriter.getI64IntegerAttr(int64_t(hash)));
  }
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
  function.walk([&](MapOp map) { map->removeAttr(key); });
}

struct FormMaps : impl::FormMapsBase<FormMaps> {
  void runOnOperation() override {
    // In order, so that a source is already a map and has its sizes.
    getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!isa<linalg::GenericOp, array::ScatterOp, array::ScanOp, array::SortOp>(op))
        return WalkResult::advance();
      if (cast<ShapedType>(op->getOperands().back().getType()).getRank() > maxRank) {
        op->emitError("a tensor may have at most ") << maxRank << " dimensions";
        signalPassFailure();
        return WalkResult::interrupt();
      }
      MapBuilder builder(op);
      MapOp map = TypeSwitch<Operation *, MapOp>(op)
                      .Case([&](array::ScanOp scan) { return builder.buildRow<ScanOp>(scan); })
                      .Case([&](array::SortOp sort) { return builder.buildRow<SortOp>(sort); })
                      .Case<linalg::GenericOp, array::ScatterOp>(
                          [&](auto each) { return builder.build(each); });
      op->replaceAllUsesWith(map);
      builder.finish();
      reduceOnce(map);
      op->erase();
      return WalkResult::skip();
    });
    mergeEqualOps(getOperation());
  }
};

} // namespace
} // namespace heddle::fused
