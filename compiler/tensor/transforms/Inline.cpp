#include "compiler/tensor/transforms/Inline.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/CSE.h"

namespace heddle::fused {

namespace {

Value both(ImplicitLocOpBuilder &b, Value x, Value y) {
  return x && y ? arith::AndIOp::create(b, x, y) : (x ? x : y);
}

Value loadThroughReshape(LoadOp load, array::ReshapeOp reshape) {
  ImplicitLocOpBuilder b(load.getLoc(), reshape);
  SmallVector<Value> sizes = sizesOf(b, reshape.getSource()), indices;
  b.setInsertionPoint(load);
  Algebra algebra;
  SmallVector<Index> from = algebra.ofSizes(sizes);
  for (const Index &index : algebra.unflatten(algebra.positionOf(load), from))
    indices.push_back(algebra.emit(b, index));
  return createLoad(b, reshape.getSource(), indices, sizes, load.getGuard(), load.getFill());
}

/// Whether a load is in bounds whatever its guard, and serves neighbouring indices alike, as that
/// of two numbers packed in a byte does. Without guards, the loads for its neighbours are one.
bool isInterleaved(LoadOp load) {
  Algebra algebra;
  return algebra.divisionsIn(algebra.positionOf(load)) &&
         llvm::all_of(llvm::zip(load.getIndices(), algebra.sizesOf(load)), [&](auto pair) {
           return algebra.isAlwaysWithin(algebra.of(std::get<0>(pair)), std::get<1>(pair));
         });
}

Value computeElement(LoadOp load, MapOp source) {
  ImplicitLocOpBuilder b(load.getLoc(), load);
  Operation *before = load->getPrevNode();
  unsigned result = cast<OpResult>(load.getSource()).getResultNumber();
  Value element = cloneBody(b, source.getRegion(), load.getIndices())[result];
  if (!load.getGuard())
    return element;

  SmallVector<LoadOp> loads;
  for (Operation *op = load->getPrevNode(); op != before; op = op->getPrevNode())
    llvm::append_range(loads, tile::collectOps<LoadOp>(op));
  llvm::erase_if(loads, isInterleaved);
  auto direct = element.getDefiningOp<LoadOp>();
  if (direct && !direct.getGuard() && llvm::is_contained(loads, direct)) {
    if (load.getFill())
      direct.getFillMutable().assign(load.getFill());
  } else {
    Value fill = load.getFill();
    element = arith::SelectOp::create(
        b, load.getGuard(), element,
        fill ? fill : arith::ConstantOp::create(b, b.getZeroAttr(load.getType())));
  }
  for (LoadOp inner : loads)
    if (inner == element.getDefiningOp() || !inner.getIndices().empty()) {
      b.setInsertionPoint(inner);
      inner.getGuardMutable().assign(both(b, load.getGuard(), inner.getGuard()));
    }
  return element;
}

/// Null if it always holds.
Value simplifyGuard(ImplicitLocOpBuilder &b, Algebra &algebra, Value guard) {
  if (auto pair = guard.getDefiningOp<arith::AndIOp>()) {
    Value x = simplifyGuard(b, algebra, pair.getLhs());
    return both(b, x, simplifyGuard(b, algebra, pair.getRhs()));
  }
  auto compare = guard.getDefiningOp<arith::CmpIOp>();
  if (!compare || compare.getPredicate() != arith::CmpIPredicate::ult ||
      !compare.getLhs().getType().isIndex())
    return guard;
  Index index = algebra.of(compare.getLhs()), size = algebra.of(compare.getRhs());
  if (algebra.isWithin(index, size))
    return {};
  Value x = algebra.emit(b, index);
  return isBelow(b, x, algebra.emit(b, size));
}

void simplifyIndices(MapOp map) {
  Algebra algebra;
  ImplicitLocOpBuilder b(map.getLoc(), map.getContext());
  auto simplify = [&](OpOperand &index) {
    b.setLoc(index.getOwner()->getLoc());
    b.setInsertionPoint(index.getOwner());
    index.set(algebra.emit(b, algebra.of(index.get())));
  };
  map.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if ((isSweep(op) || isa<arith::IndexCastOp, arith::IndexCastUIOp>(op)) &&
        op->getOperand(0).getType().isIndex())
      simplify(op->getOpOperand(0));
    auto load = dyn_cast<LoadOp>(op);
    if (!load)
      return;
    algebra.sizesOf(load);
    llvm::for_each(load.getIndicesMutable(), simplify);
    llvm::for_each(load.getSizesMutable(), simplify);
    if (!load.getGuard())
      return;
    b.setInsertionPoint(load);
    if (Value guard = simplifyGuard(b, algebra, load.getGuard()))
      return load.getGuardMutable().assign(guard);
    load.getGuardMutable().clear();
    load.getFillMutable().clear();
  });
}

void hoist(Block &block, Block *outermost) {
  for (Operation &op : llvm::make_early_inc_range(block.without_terminator())) {
    // A combiner is the second region, and stays whole.
    if (op.getNumRegions())
      hoist(op.getRegion(0).front(), outermost);
    if (&block == outermost)
      continue;
    SetVector<Value> used = valuesUsedBy(&op);
    Operation *place = &op;
    while (place->getBlock() != outermost &&
           llvm::none_of(used, [&](Value v) { return v.getParentBlock() == place->getBlock(); }))
      place = place->getParentOp();
    if (place != &op)
      op.moveBefore(place);
  }
}

} // namespace

void inlineLoad(LoadOp load) {
  Operation *source = load.getSource().getDefiningOp();
  tile::replaceOp(load, isa<MapOp>(source)
                            ? computeElement(load, cast<MapOp>(source))
                            : loadThroughReshape(load, cast<array::ReshapeOp>(source)));
}

bool isDirect(LoadOp load) {
  return !load.getGuard() && llvm::all_of(load.getIndices(), [](Value index) {
    return isa<BlockArgument>(index) || isZeroInteger(index);
  });
}

bool isPlain(MapOp map) {
  return map && map->getNumResults() == 1 && llvm::all_of(*map.getBody(), [](Operation &op) {
           auto load = dyn_cast<LoadOp>(op);
           return load ? isDirect(load)
                       : !op.getNumRegions() &&
                             llvm::none_of(op.getOperandTypes(), llvm::IsaPred<IndexType>);
         });
}

void mergeEqual(SmallVectorImpl<LoadOp> &loads) {
  for (size_t i = loads.size(); i-- > 0;)
    for (LoadOp &other : MutableArrayRef(loads).take_front(i))
      if (other->getBlock() == loads[i]->getBlock() &&
          llvm::equal(other->getOperands(), loads[i]->getOperands(), [](Value x, Value y) {
            return x == y || (isZeroInteger(x) && isZeroInteger(y));
          })) {
        if (loads[i]->isBeforeInBlock(other))
          std::swap(other, loads[i]);
        tile::replaceOp(loads[i], other->getResults());
        loads.erase(&loads[i]);
        break;
      }
}

bool hasRoom(MapOp kernel) {
  constexpr size_t maxOps = 2000, maxLoads = 128;
  size_t ops = 0, loads = 0;
  kernel.getBody()->walk([&](Operation *op) { ++ops, loads += isa<LoadOp>(op); });
  return ops < maxOps && loads < maxLoads;
}

void inlineAll(MapOp map, function_ref<bool(LoadOp, Dependence &)> wants) {
  auto isLater = [](Operation *x, Operation *y) {
    return x->getBlock() == y->getBlock() ? y->isBeforeInBlock(x)
                                          : y->getParentOp()->isProperAncestor(x->getParentOp());
  };
  bool isTidy = true;
  while (hasRoom(map)) {
    // The latest source goes first, so that each is inlined once, however many paths lead to it.
    Dependence dependence;
    SmallVector<LoadOp> loads;
    Operation *latest = nullptr;
    for (LoadOp load : opsIn<LoadOp>(map)) {
      Operation *source = load.getSource().getDefiningOp();
      if (!source || (latest && source != latest && !isLater(source, latest)) ||
          !wants(load, dependence))
        continue;
      if (std::exchange(latest, source) != source)
        loads.clear();
      loads.push_back(load);
    }
    bool staysTidy = latest && isPlain(dyn_cast<MapOp>(latest)) &&
                     llvm::none_of(loads, [](LoadOp load) { return load.getGuard(); });
    if (!latest && isTidy)
      return;
    if (latest && (staysTidy || isTidy)) {
      mergeEqual(loads);
      llvm::for_each(loads, inlineLoad);
    }
    if (isTidy = !staysTidy; isTidy)
      tidy(map);
  }
  tidy(map);
}

MapOp mergeMaps(MapOp first, MapOp second, Operation *place) {
  ImplicitLocOpBuilder b(first.getLoc(), place);
  SmallVector<Type> types(first.getResultTypes());
  llvm::append_range(types, second.getResultTypes());
  MapOp both = startMap(b, types, first.getExtents());
  both.setStrategyAttr(first.getStrategyAttr());
  SmallVector<Value> elements = cloneBody(b, first.getRegion(), both.getBody()->getArguments());
  llvm::append_range(elements, cloneBody(b, second.getRegion(), both.getBody()->getArguments()));
  auto yield = YieldOp::create(b, elements);
  for (LoadOp load : opsIn<LoadOp>(both))
    if (load.getSource().getDefiningOp() == first)
      load.replaceAllUsesWith(yield.getOperand(cast<OpResult>(load.getSource()).getResultNumber()));
  tidy(both);
  tile::replaceOp(second, both.getResults().drop_front(first.getNumResults()));
  tile::replaceOp(first, both.getResults().take_front(first.getNumResults()));
  return both;
}

void fuseReductions(MapOp map) {
  auto both = llvm::map_to_vector(Nest(map).reductions, llvm::CastTo<ReduceOp>);
  assert(both.size() == 2 && "the map has just the two reductions to fuse");
  ImplicitLocOpBuilder b(both[0].getLoc(), both[1]);
  SmallVector<Value> firsts(both[0].getFirsts());
  llvm::append_range(firsts, both[1].getFirsts());
  StringRef combiner = combiningOp(both[0], 0)->getName().getStringRef();
  ReduceOp one = createReduce(b, combiner, both[0].getExtent(), firsts, [&](Value step) {
    SmallVector<Value> elements = cloneBody(b, both[0].getElements(), step);
    llvm::append_range(elements, cloneBody(b, both[1].getElements(), step));
    return elements;
  });
  both[0].replaceAllUsesWith(one.getResults().take_front(both[0].getNumResults()));
  both[1].replaceAllUsesWith(one.getResults().take_back(both[1].getNumResults()));
  sortTopologically(map.getBody());
  tidy(map);
}

void splitDimension(MapOp map, unsigned dim, int64_t inner) {
  ImplicitLocOpBuilder b(map.getLoc(), map);
  SmallVector<Value> extents(map.getExtents()), dynamic;
  for (auto [each, extent] : llvm::enumerate(extents))
    if (cast<ShapedType>(map.getType(0)).isDynamicDim(each))
      dynamic.push_back(extent);
  Value size = createIndex(b, inner);
  extents[dim] = b.createOrFold<arith::DivSIOp>(extents[dim], size);
  extents.insert(extents.begin() + dim + 1, size);
  MapOp split = createMap(b, getElementTypeOrSelf(map.getType(0)), extents);
  split.setStrategyAttr(map.getStrategyAttr());
  SmallVector<Value> indices(split.getBody()->getArguments());
  indices[dim] =
      arith::AddIOp::create(b, arith::MulIOp::create(b, indices[dim], size), indices[dim + 1]);
  indices.erase(indices.begin() + dim + 1);
  YieldOp::create(b, cloneBody(b, map.getRegion(), indices));
  tidy(split);
  IRRewriter(map).replaceOpWithNewOp<array::ReshapeOp>(map, map.getType(0), split.getResult(0),
                                                       dynamic);
}

void tidy(MapOp map) {
  simplifyIndices(map);
  map.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != map && isOpTriviallyDead(op))
      op->erase();
  });
  hoist(*map.getBody(), map.getBody());
  IRRewriter rewriter(map.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, map);
}

} // namespace heddle::fused
