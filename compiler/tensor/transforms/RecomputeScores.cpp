// Scores are the results of shallow dots, and what is made of them element by element. They are
// far more than the queries and keys that they come from, so each reduction that reads them had
// better compute them again.
#include "compiler/tensor/Passes.h"
#include "compiler/tensor/transforms/Attention.h"
#include "compiler/tensor/transforms/Inline.h"

#include "llvm/ADT/EquivalenceClasses.h"

namespace heddle::fused {
#define GEN_PASS_DEF_RECOMPUTESCORES
#include "compiler/tensor/Passes.h.inc"

namespace {

/// The most of a head's size that a block takes at once, and of the values' that several share.
constexpr int64_t maxHead = 256, maxColumns = 512;

ReduceOp onlyReduction(MapOp map) {
  return map.getInto() ? nullptr : onlyReduce(reductionsIn(map));
}

bool isShallowDot(MapOp map) {
  ReduceOp dot = onlyReduction(map);
  return isSumFromZero(dot) && dotOperandsOf(dot) && countOf(map.getResult(0)) &&
         lengthOf(dot).value_or(maxHead + 1) <= maxHead;
}

/// The map or the host's op that a use belongs to.
Operation *ownerOf(Operation *user) {
  auto map = user->getParentOfType<MapOp>();
  return map ? map : user;
}

/// Runs a sum over several dimensions of the scores with the longest of them last, so that a tile
/// of its steps is a range of queries of one head.
void putLongestLast(ReduceOp sum, LoadOp scores) {
  auto indicesAt = [&](int64_t step) {
    Algebra algebra;
    algebra.substitute(stepOf(sum), step);
    return llvm::map_to_vector(scores.getIndices(),
                               [&](Value i) { return algebra.of(i).constant(); });
  };
  SmallVector<std::pair<int64_t, int64_t>> sizesAndStrides;
  int64_t extent = *lengthOf(sum), stride = 1;
  while (stride < extent) {
    auto indices = indicesAt(stride);
    if (llvm::count(indices, 1) != 1)
      return;
    int64_t size =
        scores.getSource().getType().getDimSize(llvm::find(indices, 1) - indices.begin());
    sizesAndStrides.emplace_back(size, std::exchange(stride, stride * size));
  }
  if (stride != extent || sizesAndStrides.size() < 2)
    return;
  llvm::sort(sizesAndStrides);
  Algebra algebra;
  Index old, step = algebra.of(stepOf(sum));
  SmallVector<Index> sizes(llvm::make_first_range(sizesAndStrides));
  for (auto [index, each] : llvm::zip(algebra.unflatten(step, sizes), sizesAndStrides))
    old = old + index * each.second;
  auto uses = llvm::to_vector(llvm::make_pointer_range(stepOf(sum).getUses()));
  auto b = ImplicitLocOpBuilder::atBlockBegin(sum.getLoc(), &sum.getElements().front());
  Value replacement = algebra.emit(b, old);
  for (OpOperand *use : uses)
    use->set(replacement);
  tidy(sum->getParentOfType<MapOp>());
}

/// Moves a dot into the casts and transposes after it, so that it is stored as it is wanted.
MapOp joinSuccessors(MapOp map) {
  while (map->hasOneUse()) {
    auto load = dyn_cast<LoadOp>(*map->user_begin());
    auto next = load ? dyn_cast<MapOp>(load->getParentOp()) : nullptr;
    if (!next || !isPlain(next) || next.getInto() || next->getBlock() != map->getBlock() ||
        withoutCasts(yielded(next.getRegion())[0]) != load ||
        countOf(next.getResult(0)) != countOf(map.getResult(0)) ||
        Dependence().of(load) != Nest(next).all)
      break;
    inlineLoad(load);
    tidy(next);
    if (!next.getStrategy())
      next.setStrategyAttr(map.getStrategyAttr());
    std::exchange(map, next).erase();
  }
  return map;
}

/// Stores a dot whose rows would be adjacent as its queries are stored, which is how the
/// program will want it sooner or later. What it was is then a view.
MapOp layOutAsQueries(MapOp map) {
  Nest nest(map);
  ReduceOp scores = opsIn<ReduceOp>(nest.reductions[0])[0];
  auto queries = withoutCasts((*nest.queryAndKeyOf(scores))[0]).getDefiningOp<LoadOp>();
  if (!queries || llvm::Log2_64(nest.columns) == llvm::Log2_64(nest.all))
    return map;
  Index position = nest.algebra.positionOf(queries);
  auto order = llvm::to_vector(map.getBody()->getArguments());
  std::ranges::stable_sort(order, std::greater(), [&](BlockArgument index) {
    if (nest.dependence.of(index) & nest.columns)
      return int64_t(-1);
    return nest.dependence.of(index) & nest.all
               ? nest.algebra.strideOf(position, index).value_or(0).constant().value_or(0)
               : 0;
  });
  auto extents = llvm::map_to_vector(
      order, [&](BlockArgument i) { return map.getExtents()[i.getArgNumber()]; });
  ImplicitLocOpBuilder b(map.getLoc(), map);
  MapOp turned = createMap(b, getElementTypeOrSelf(map.getType(0)), extents);
  turned.setStrategyAttr(map.getStrategyAttr());
  map.removeStrategyAttr();
  SmallVector<Value> indices(order.size());
  for (auto [old, index] : llvm::zip(order, turned.getBody()->getArguments()))
    indices[old.getArgNumber()] = index;
  YieldOp::create(b, cloneBody(b, map.getRegion(), indices));
  tidy(turned);
  b.setInsertionPoint(map.getBody()->getTerminator());
  map.getBody()->getTerminator()->setOperand(
      0,
      createLoad(b, turned.getResult(0), SmallVector<Value>(order.begin(), order.end()), extents));
  tidy(map);
  return turned;
}

class Scores {
public:
  /// In the order of the program.
  explicit Scores(ArrayRef<Operation *> ops) : members(ops.begin(), ops.end()) {
    for (Operation *member : members)
      for (Operation *user : member->getUsers())
        if (Operation *owner = ownerOf(user); !members.contains(owner) || !isMadeOfScores(owner))
          readers.insert(owner);
  }

  /// Returns the readers, if it has changed or replaced them.
  SetVector<Operation *> recompute() {
    if (!llvm::all_of(readers, [&](Operation *op) { return isReader(op); }) || !areSoftmax() ||
        !areNeededAgain() || (hasTies() && !multipliesAlike()))
      return {};
    SmallVector<OwningOpRef<MapOp>> copies;
    for (Operation *reader : readers)
      if (!inlineInto(*copies.emplace_back(cast<MapOp>(OpBuilder(reader).clone(*reader)))))
        return {};

    bool keepsMaxima = hasTies();
    auto kernels = llvm::map_to_vector(readers, llvm::CastTo<MapOp>);
    for (auto [kernel, copy] : llvm::zip(kernels, copies))
      kernel.getRegion().takeBody(copy->getRegion());
    copies.clear();
    for (Operation *op : llvm::reverse(members))
      op->erase();
    for (MapOp &kernel : kernels)
      if (Nest(kernel).columns) {
        kernel = layOutAsQueries(joinSuccessors(kernel));
        tryAttention(kernel, Nest(kernel).columns);
      }
    mergeGradients(shareStatistics(kernels, keepsMaxima));
    return readers;
  }

private:
  static bool isMadeOfScores(Operation *op) {
    return !isa<MapOp>(op) || isElementwise(cast<MapOp>(op));
  }

  SmallVector<LoadOp> loadsOfScores(Operation *op) const {
    return llvm::filter_to_vector(opsIn<LoadOp>(op), [&](LoadOp load) {
      return members.contains(load.getSource().getDefiningOp());
    });
  }

  bool isReader(Operation *op) const {
    ReduceOp reduce = isa<MapOp>(op) ? onlyReduction(cast<MapOp>(op)) : nullptr;
    return reduce && !members.contains(op) && op->getBlock() == members[0]->getBlock() &&
           countOf(op->getResult(0)) && lengthOf(reduce) &&
           llvm::all_of(loadsOfScores(op), [&](LoadOp load) {
             return load->getParentOp() == reduce && !load.getGuard();
           });
  }

  /// The indices of a reader that its scores do not vary with.
  Variables ofValues(Operation *reader) const {
    Nest nest(cast<MapOp>(reader));
    Variables variables = nest.all;
    for (LoadOp load : loadsOfScores(reader))
      variables &= ~nest.dependence.of(load);
    return variables;
  }

  /// Whether some reader adds up exponentials.
  bool areSoftmax() const {
    DenseSet<Operation *> powers;
    auto isPower = [&](LoadOp load) { return powers.contains(load.getSource().getDefiningOp()); };
    for (Operation *op : members)
      if (isa<MapOp>(op) ? tile::containsOp<math::ExpOp>(op) ||
                               (isMadeOfScores(op) && llvm::all_of(loadsOfScores(op), isPower))
                         : powers.contains(op->getOperand(0).getDefiningOp()))
        powers.insert(op);
    return llvm::any_of(readers, [&](Operation *op) {
      ReduceOp sum = onlyReduction(cast<MapOp>(op));
      return isSumFromZero(sum) && !dotOperandsOf(sum) && llvm::all_of(loadsOfScores(op), isPower);
    });
  }

  /// Whether the program is more than one attention, which fusion finds for itself.
  bool areNeededAgain() const {
    auto dots = llvm::filter_to_vector(readers, [&](Operation *op) { return ofValues(op); });
    if (dots.size() != 1) {
      // To store a few scores costs less than to read their operands again.
      auto dot = cast<MapOp>(members[0]);
      int64_t operands = 0;
      for (LoadOp load : opsIn<LoadOp>(dot))
        operands += countOf(load.getSource()).value_or(INT32_MAX);
      return !dots.empty() && 2 * *countOf(dot.getResult(0)) >= operands;
    }
    auto reach = [&](SetVector<Operation *> found, function_ref<bool(Operation *)> ends) {
      for (size_t i = 0; i < found.size() && i < 64; ++i)
        for (Operation *user : found[i]->getUsers())
          if (!ends(ownerOf(user)))
            found.insert(ownerOf(user));
      return found;
    };
    auto isReduction = [](Operation *op) { return !isMadeOfScores(op); };
    SetVector<Operation *> after = reach({dots.begin(), dots.end()}, isReduction);
    after.remove_if([](Operation *op) { return !isa<MapOp, array::ReshapeOp>(op); });
    SetVector<Operation *> statistics = readers;
    statistics.remove(dots[0]);
    statistics = reach(statistics,
                       [&](Operation *op) { return members.contains(op) || after.contains(op); });
    return llvm::any_of(statistics, [&](Operation *op) {
      // A log-sum-exp, or a denominator with more in it than the weights.
      return !isa<MapOp, array::ReshapeOp>(op) || tile::containsOp<math::LogOp>(op) ||
             (!isReduction(op) && tile::containsOp<arith::AddFOp>(op)) ||
             (isReduction(op) && !readers.contains(op));
    });
  }

  /// Whether scores are compared with their maximum, as the gradient of a maximum does.
  bool hasTies() const {
    return llvm::any_of(members, [](Operation *op) {
      return llvm::any_of(opsIn<arith::CmpFOp>(op), [](arith::CmpFOp compare) {
        return !matchPattern(compare.getRhs(), m_Constant());
      });
    });
  }

  /// Whether a score has the same bits in every kernel, whichever instruction that takes.
  bool multipliesAlike() const {
    ArrayRef instructions = tile::chipOf(members[0]).matrixInstructions;
    return llvm::all_of(instructions, [&](const MatrixInstruction &one) {
      return llvm::all_of(instructions, [&](const MatrixInstruction &other) {
        return one.input != other.input || one.k == other.k;
      });
    });
  }

  bool inlineInto(MapOp map) const {
    Variables values = ofValues(map);
    if (values)
      putLongestLast(onlyReduction(map), loadsOfScores(map)[0]);
    inlineWeights(map, values, &members);
    Nest nest(map);
    return loadsOfScores(map).empty() && nest.kind == Kind::Attention && nest.columns == values &&
           reductionsIn(map).size() == 1 && *nest.countOf(values).constant() <= maxColumns &&
           llvm::all_of(opsIn<ReduceOp>(nest.reductions[0]),
                        [&](ReduceOp dot) { return nest.queryAndKeyOf(dot); });
  }

  SetVector<Operation *> members, readers;
};

/// Each set of scores in a block, in the order of the program.
SmallVector<SmallVector<Operation *>> findScores(Block &block) {
  llvm::EquivalenceClasses<Operation *> sets;
  for (Operation &op : block) {
    auto map = dyn_cast<MapOp>(op);
    SmallVector<Value> sources;
    if (map && isShallowDot(map))
      sets.insert(&op);
    else if (map && isElementwise(map) && op.getNumResults() == 1)
      for (LoadOp load : map.getOps<LoadOp>())
        sources.push_back(load.getSource());
    else if (op.getNumResults() == 1 && plainReshapeOf(op.getResult(0)))
      sources.push_back(op.getOperand(0));
    for (Value source : sources)
      if (sets.contains(source.getDefiningOp()) && countOf(source) == countOf(op.getResult(0)))
        sets.unionSets(source.getDefiningOp(), &op);
  }
  llvm::MapVector<Operation *, SmallVector<Operation *>> found;
  for (Operation &op : block)
    if (sets.contains(&op))
      found[sets.getLeaderValue(&op)].push_back(&op);
  return llvm::to_vector(llvm::make_second_range(found));
}

struct RecomputeScores : impl::RecomputeScoresBase<RecomputeScores> {
  void runOnOperation() override {
    for (Block *block : hostBlocksOf(getOperation())) {
      // A dot that reads one set begins another, which is no longer one once it has changed.
      DenseSet<Operation *> changed;
      for (ArrayRef<Operation *> ops : findScores(*block))
        if (llvm::none_of(ops, [&](Operation *op) { return changed.contains(op); }))
          changed.insert_range(Scores(ops).recompute());
    }
  }
};

} // namespace
} // namespace heddle::fused
