#include "compiler/tensor/Passes.h"
#include "compiler/tensor/analysis/Strategy.h"
#include "compiler/tensor/analysis/Uses.h"
#include "compiler/tensor/transforms/Attention.h"
#include "compiler/tensor/transforms/Inline.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace heddle::fused {
#define GEN_PASS_DEF_FUSE
#include "compiler/tensor/Passes.h.inc"

namespace {

/// An index with more divisions, one inside another, costs more than a store and a load.
constexpr unsigned maxDivisions = 12;
/// What may be computed more than once, in `Facts`' units.
constexpr int maxRepeatedWork = 6, maxRepeatedLoads = 3;
/// What a matmul may spend to unpack an operand, since it then reads far fewer bytes.
constexpr int maxUnpackingWork = 40, maxUnpackingLoads = 12;
/// The work of a function that takes dozens of instructions, as a sine does.
constexpr int slowWork = 16, longWork = 1000;
/// One block takes this many rows of a matmul, and so reads the other operand once.
constexpr int64_t fewRows = 128;

/// Of a map as the program has it, before anything is inlined into it.
struct Facts {
  /// With all that it would take along if it were inlined. A simple operation is one unit.
  int work = 0, loads = 0;
  bool reduces = false;
  /// It only picks an element, or none.
  bool isView = false;
  /// It is made from bytes, or from parts of integers. It holds a slow function.
  bool isUnpacked = false, isSlow = false;
  /// It is a reduction, or would run as the end of one's kernel. As an epilogue, it has a reduction
  /// for each of its elements, which would otherwise be stored in its place.
  bool endsReduction = false, isEpilogue = false;
  /// The map with the last exponential that it is made of, and that of the reduction that it ends.
  Operation *exponential = nullptr, *summedExponential = nullptr;

  bool isCheap() const {
    return !isEpilogue && work <= maxRepeatedWork && loads <= maxRepeatedLoads;
  }
};

int workOf(Operation *op) {
  if (isa<LoadOp, YieldOp, arith::ConstantOp, arith::SelectOp, arith::IndexCastOp>(op) ||
      llvm::all_of(op->getOperandTypes(), [](Type t) { return t.isIndex() || t.isInteger(1); }))
    return 0;
  if (isa<math::SinOp, math::CosOp, math::TanOp, math::PowFOp>(op))
    return slowWork;
  return isa<math::MathDialect>(op->getDialect()) || isa<arith::DivFOp>(op) ? 4 : 1;
}

bool hasLongIndex(LoadOp load) {
  Algebra algebra;
  return !isDirect(load) && algebra.divisionsIn(algebra.positionOf(load)) >= maxDivisions;
}

MapOp kernelOf(Operation *op) { return op->getParentOfType<MapOp>(); }

/// How many of a kernel's elements need the same load in their loops, as with a matmul's operand.
Index reuseOf(LoadOp load) {
  Dependence dependence;
  Variables variables = 0;
  for (Operation *loop = load->getParentOp(); !isa<MapOp>(loop); loop = loop->getParentOp())
    if (!isa<ScanOp, SortOp>(loop))
      variables |= dependence.parallel(loop);
  if (variables)
    variables &= ~dependence.of(load);
  Algebra algebra;
  Index count = 1;
  for (auto [dim, extent] : llvm::enumerate(kernelOf(load).getExtents()))
    count = variables >> dim & 1 ? count * algebra.of(extent) : count;
  return count;
}

/// Whether a load takes each element of its source once, and is the whole of its kernel's indices.
bool isOneForOne(Nest &outer, LoadOp load) {
  return load->getParentOp() == outer.map && !load.getGuard() &&
         outer.dependence.of(load) == outer.all &&
         outer.countOf(outer.all) == productOf(outer.algebra.sizesOf(load));
}

/// A map that only copies another's result, element for element, is a reshape.
void dropCopy(MapOp map) {
  auto load = yielded(map.getRegion())[0].getDefiningOp<LoadOp>();
  if (!load || map->getNumResults() > 1 || !load.getSource().getDefiningOp<MapOp>() ||
      !countOf(map.getResult(0)) || countOf(map.getResult(0)) != countOf(load.getSource()) ||
      !llvm::is_contained(loadsInPlace(map), load))
    return;
  IRRewriter(map).replaceOpWithNewOp<array::ReshapeOp>(map, map.getType(0), load.getSource(),
                                                       ValueRange());
}

/// Lets the matmuls of a short vector each normalise it for themselves. That takes them no longer
/// than its own kernel takes, and saves the launch.
void joinNormToMatmuls(MapOp map) {
  constexpr int64_t maxLength = 1 << 14;
  Nest nest(map);
  auto isShort = [](Operation *reduce) {
    return isa<ReduceOp>(reduce) && lengthOf(reduce).value_or(INT64_MAX) <= maxLength;
  };
  if (!nest.isReduction() || map->getNumResults() > 1 || map.getInto() || map.getStrategy() ||
      nest.columns != nest.all || !nest.all || !llvm::all_of(nest.reductions, isShort))
    return;
  SmallVector<LoadOp> loads;
  SetVector<MapOp> kernels;
  for (Operation *user : map->getUsers()) {
    auto load = dyn_cast<LoadOp>(user);
    auto dot = dyn_cast<ReduceOp>(user->getParentOp());
    if (!load || !dot || !dotOperandsOf(dot) || load.getGuard() ||
        kernelOf(load)->getBlock() != map->getBlock() ||
        kernelOf(load).getInto() == map.getResult(0))
      return;
    Nest outer(kernelOf(load));
    if (!outer.isReduction() || !outer.all || outer.dependence.of(load) & outer.all)
      return;
    loads.push_back(load);
    kernels.insert(outer.map);
  }
  llvm::for_each(loads, inlineLoad);
  llvm::for_each(kernels, tidy);
  map.erase();
}

class Fuser {
public:
  void describe(Operation *op) {
    if (staysStored(op))
      return;
    if (auto reshape = dyn_cast<array::ReshapeOp>(op)) {
      Facts source = factsOf(reshape.getSource());
      source.endsReduction = source.isEpilogue = false;
      facts[op] = source;
      return;
    }
    auto map = cast<MapOp>(op);
    Facts own;
    SmallVector<LoadOp> loads = opsIn<LoadOp>(map);
    for (Operation *inner : opsIn<Operation *>(map)) {
      own.work += workOf(inner);
      own.reduces |= isSweep(inner);
      own.isUnpacked |= isa<arith::ShRUIOp, arith::ShRSIOp>(inner);
      own.isSlow |= workOf(inner) == slowWork;
      if (isa<math::ExpOp>(inner))
        own.exponential = op;
    }
    own.isView = !own.work && !own.reduces && loads.size() <= map->getNumResults();
    own.endsReduction = own.isEpilogue = own.reduces;
    auto variesWithAll = [&](LoadOp load) {
      Nest nest(map);
      return nest.dependence.of(load) == nest.all;
    };
    for (LoadOp load : loads) {
      Facts source = factsOf(load.getSource());
      bool isStored = source.isEpilogue;
      own.work = std::min(own.work + (isStored ? 0 : source.work), INT16_MAX);
      own.loads = std::min(own.loads + (isStored ? 1 : source.loads), INT16_MAX);
      own.isUnpacked |= (source.isUnpacked && !isStored) || load.getType().isInteger(8) ||
                        load.getType().isFloat(8);
      own.isSlow |= source.isSlow && !isStored;
      own.endsReduction |= source.endsReduction && isDirect(load);
      own.isEpilogue |= source.isEpilogue && isDirect(load) && variesWithAll(load);
      if (!own.exponential)
        own.exponential = source.exponential;
      if (source.summedExponential)
        own.summedExponential = source.summedExponential;
    }
    if (own.reduces)
      own.summedExponential = std::exchange(own.exponential, nullptr);
    // A kernel can store its result transposed for nothing, which leaves its readers plain rows.
    if (own.isView && own.endsReduction && loads[0].getSource().hasOneUse() &&
        loads[0].getIndices().size() == map.getExtents().size() && variesWithAll(loads[0]))
      own.isView = false;
    facts[op] = own;
  }

  /// Every user has been decided, so each load of the op stands in a kernel.
  void decide(Operation *op) {
    SmallVector<LoadOp> loads;
    SetVector<MapOp> kernels;
    for (Operation *user : op->getUsers())
      if (auto load = dyn_cast<LoadOp>(user)) {
        loads.push_back(load);
        kernels.insert(kernelOf(load));
      }
    // Attention leaves behind a sum that has been kept.
    for (MapOp kernel : kernels)
      if (kernel->use_empty()) {
        untidy.erase(kernel);
        kernel.erase();
        return decide(op);
      }
    auto map = dyn_cast<MapOp>(op);
    if (staysStored(op)) {
      if (op->use_empty())
        op->erase();
      return;
    }
    // Tidying a kernel after each op of a long chain would take quadratic time.
    bool plain = isPlain(map) &&
                 llvm::all_of(loads,
                              [](LoadOp load) {
                                return !load.getGuard() && isa<MapOp>(load->getParentOp());
                              }) &&
                 llvm::all_of(kernels, hasRoom);
    if (plain)
      mergeEqual(loads);
    // Only tidy indices can be compared.
    plain &= loads.size() == kernels.size();
    if (!plain && llvm::count_if(kernels, [&](MapOp kernel) { return catchUp(kernel); }))
      return decide(op);
    bool reduces = map && facts[map].reduces;
    if (!loads.empty() && (!map || shouldInline(map, loads, kernels.size()))) {
      bool isSecondMatmul = reduces && Nest(kernels[0]).kind == Kind::Matmul;
      llvm::for_each(loads, inlineLoad);
      if (plain)
        untidy.insert_range(kernels);
      else
        llvm::for_each(kernels, tidy);
      if (map && map.getStrategy() && !MapOp(kernels[0]).getStrategy())
        MapOp(kernels[0]).setStrategyAttr(map.getStrategyAttr());
      if (isSecondMatmul)
        fuseReductions(kernels[0]);
      if (reduces)
        lookForAttention(kernels[0]);
    }
    if (op->use_empty())
      op->erase();
    else if (reduces)
      lookForAttention(map);
  }

  /// Returns whether there was tidying left to do.
  bool catchUp(MapOp kernel) {
    if (!untidy.erase(kernel))
      return false;
    tidy(kernel);
    return true;
  }

private:
  /// A barrier, a scatter, or attention with its statistics or with two sums.
  static bool staysStored(Operation *op) {
    auto map = dyn_cast<MapOp>(op);
    if (!map)
      return !plainReshapeOf(op->getResult(0));
    return map.getInto() || map.getLayouts() ||
           (op->getNumResults() > 1 && opsIn<ReduceOp>(map).size() > 1);
  }

  Facts factsOf(Value tensor) const {
    return facts.lookup_or(tensor.getDefiningOp(), Facts{.loads = 1});
  }

  bool shouldInline(MapOp map, ArrayRef<LoadOp> loads, size_t kernels) {
    const Facts &own = facts[map];
    MapOp kernel = kernelOf(loads[0]);
    if (llvm::any_of(loads, [&](LoadOp load) { return readsWhatItWrites(map, kernelOf(load)); }) ||
        (own.loads && llvm::any_of(loads, hasLongIndex)))
      return false;
    bool isStoredAnyway = !llvm::all_of(map->getUsers(), llvm::IsaPred<LoadOp>);
    if (tile::containsOp<scf::ForOp>(map)) {
      Nest outer(kernel);
      return !isStoredAnyway && kernel.getInto() && loads.size() == 1 && outer.reductions.empty() &&
             kernel->getBlock() == map->getBlock() && isOneForOne(outer, loads[0]);
    }
    bool isOperand = llvm::any_of(loads, [](LoadOp load) { return reuseOf(load) != 1; });
    if (own.isView ||
        (own.isCheap() && !(isOperand && own.endsReduction) && (!isStoredAnyway || !own.loads)))
      return own.isView || hasRoom(kernel);
    if (isStoredAnyway || !hasRoom(kernel))
      return false;
    if (!own.endsReduction &&
        llvm::all_of(loads, [&](LoadOp load) { return isReadWhereItLies(map, load); }))
      return true;
    if (isOperand || kernels > 1 || kernel->getBlock() != map->getBlock() ||
        (!own.endsReduction && (own.work > longWork || (own.isSlow && !map.getExtents().empty())) &&
         isSpreadWidely(loads[0])))
      return false;

    // Each element must be computed about once: or once in each sweep of a row, which is one place
    // if the row fits in a tile.
    DenseMap<Block *, LoadOp> firstIn;
    for (LoadOp load : loads) {
      LoadOp first = firstIn.try_emplace(load->getBlock(), load).first->second;
      if (!llvm::equal(first.getIndices(), load.getIndices()))
        return false;
    }
    return !own.reduces || (firstIn.size() == 1 && admitsReduction(kernel, map, loads));
  }

  /// Whether a matmul had better unpack or gather a large operand than read a copy of it.
  bool isReadWhereItLies(MapOp map, LoadOp load) {
    constexpr int64_t manyElements = 1 << 12;
    const Facts &own = facts[map];
    auto dot = dyn_cast<ReduceOp>(load->getParentOp());
    if (!(dot ? dotOperandsOf(dot).has_value() : isa<AttendOp>(load->getParentOp())) ||
        countOf(load.getSource()).value_or(manyElements) < manyElements)
      return false;
    if (own.isUnpacked && own.work <= maxUnpackingWork && own.loads <= maxUnpackingLoads)
      return true;
    return yielded(map.getRegion())[0].getDefiningOp<LoadOp>() && own.work <= maxUnpackingWork &&
           (reuseOf(load).constant().value_or(INT64_MAX) <= fewRows ||
            load->getParentOfType<AttendOp>());
  }

  /// Whether a large kernel would compute each element many times, as with the angles of RoPE
  /// or a random key.
  static bool isSpreadWidely(LoadOp load) {
    constexpr int64_t leastRepeats = 4, manyElements = 1 << 16;
    int64_t count =
        productOf(Algebra().ofSizes(kernelOf(load).getExtents())).constant().value_or(0);
    return count >= manyElements &&
           countOf(load.getSource()).value_or(count) <= count / leastRepeats;
  }

  /// A scatter could then not work in place.
  static bool readsWhatItWrites(MapOp map, MapOp kernel) {
    return kernel.getInto() && llvm::any_of(opsIn<LoadOp>(map), [&](LoadOp load) {
             return withoutReshapes(load.getSource()) == withoutReshapes(kernel.getInto());
           });
  }

  /// Whether two matmuls of one input can be one loop, as a gate and what it lets through are.
  static bool shareOperand(Nest &outer, Nest &inner, Variables rows, Variables columns) {
    if (outer.kind != Kind::Matmul || inner.kind != Kind::Matmul || outer.dots.size() != 1 ||
        reductionsIn(outer.map).size() != 1 || outer.rows != rows || outer.columns != columns)
      return false;
    Operation *one = outer.reductions[0], *other = inner.reductions[0];
    auto x = outer.dots[0][0].getDefiningOp<LoadOp>();
    auto y = inner.dots[0][0].getDefiningOp<LoadOp>();
    std::optional<int64_t> depth = lengthOf(one);
    return x && y && x.getSource() == y.getSource() &&
           one->getResultTypes() == other->getResultTypes() && depth && depth == lengthOf(other) &&
           outer.dots[0][1].getType() == inner.dots[0][1].getType() &&
           precisionOfDot(one) == precisionOfDot(other);
  }

  bool admitsReduction(MapOp kernel, MapOp map, ArrayRef<LoadOp> loads) {
    LoadOp load = loads[0];
    if (load->getBlock() != kernel.getBody() ||
        llvm::any_of(loads, [](LoadOp each) { return bool(each.getGuard()); }))
      return false;
    Nest outer(kernel), inner(map);
    Variables rows = outer.dependence.of(load);
    if (inner.kind == Kind::Scan || inner.kind == Kind::Sort) {
      // Its row must stay one index of the kernel, forwards or backwards.
      Value place = load.getIndices()[llvm::Log2_64(inner.columns)];
      Variables own = outer.dependence.of(place);
      Index step = llvm::isPowerOf2_64(own) ? outer.algebra.of(outer.lastIndexOf(own)) : 0;
      Index index = outer.algebra.of(place), last = outer.countOf(own) - 1;
      return outer.reductions.empty() && !kernel.getInto() && step != 0 && rows == outer.all &&
             outer.countOf(outer.all & ~own) == inner.countOf(inner.rows) &&
             llvm::count_if(load.getIndices(),
                            [&](Value i) { return outer.dependence.of(i) & own; }) == 1 &&
             (inner.kind == Kind::Sort ? index == step
                                       : last + 1 == inner.countOf(inner.columns) &&
                                             (index == step || index == last - step));
    }
    if ((outer.multiplies() && !inner.multiplies()) ||
        (outer.hasWholeRows() && !outer.isReduction()) ||
        !outer.algebra.isAtMost(outer.countOf(rows), productOf(outer.algebra.sizesOf(load))))
      return false;
    if (inner.multiplies()) {
      // The matmul's sides must stay apart under the kernel's indices.
      auto side = [&](Variables variables) {
        Variables mapped = 0;
        for (auto [dim, index] : llvm::enumerate(load.getIndices()))
          mapped |= variables >> dim & 1 ? outer.dependence.of(index) : 0;
        return mapped;
      };
      Variables m = side(inner.rows), n = side(inner.columns), batch = side(inner.batch);
      return (outer.reductions.empty() || shareOperand(outer, inner, m, n)) && rows == outer.all &&
             !(m & n) && !((m | n) & batch);
    }
    if (outer.reductions.empty() && rows == outer.all)
      return true;
    // Where attention divides last, its sum must leave the kernel free for its matmul.
    Operation *weights = facts[map].summedExponential;
    if (weights && llvm::any_of(kernel.getOps<LoadOp>(), [&](LoadOp other) {
          return outer.dependence.of(other) == outer.all &&
                 factsOf(other.getSource()).summedExponential == weights;
        }))
      return false;
    return llvm::all_of(outer.reductions,
                        [&](Operation *other) { return outer.dependence.of(other) == rows; }) &&
           !areFewAndLong(inner, outer.countOf(rows), outer.countOf(outer.all & ~rows)) &&
           !areFewAndLong(inner, outer.countOf(rows),
                          inner.algebra.of(inner.reductions[0]->getOperand(0)));
  }

  void lookForAttention(MapOp kernel) {
    Nest nest(kernel);
    ReduceOp dot = onlyReduce(nest.reductions);
    if (!dot || !dotOperandsOf(dot) || nest.kind == Kind::Attention)
      return;
    auto [a, b] = *dotOperandsOf(dot);
    for (auto [weight, value] : {std::pair(a, b), std::pair(b, a)}) {
      Variables ofValues = nest.dependence.parallel(value) & ~nest.dependence.of(weight);
      if (ofValues && llvm::any_of(opsIn<LoadOp>(dot), [&](LoadOp load) {
            return !(nest.dependence.of(load) & ofValues) && factsOf(load.getSource()).exponential;
          }))
        return tryAttention(kernel, ofValues);
    }
  }

  DenseMap<Operation *, Facts> facts;
  DenseSet<Operation *> untidy;
};

struct Fuse : impl::FuseBase<Fuse> {
  void runOnOperation() override {
    SmallVector<Operation *> ops = llvm::filter_to_vector(opsIn<Operation *>(getOperation()),
                                                          llvm::IsaPred<MapOp, array::ReshapeOp>);
    Fuser fuser;
    for (Operation *op : ops)
      fuser.describe(op);
    for (Operation *op : llvm::reverse(ops))
      fuser.decide(op);
    for (MapOp kernel : opsIn<MapOp>(getOperation()))
      fuser.catchUp(kernel);

    for (auto step : {dropCopy, joinNormToMatmuls, groupHeads, scaleAfterDots})
      llvm::for_each(opsIn<MapOp>(getOperation()), step);

    // Gradients that had different shapes may have lost their reshapes by now.
    mergeGradients(opsIn<MapOp>(getOperation()));

    // Folding leaves a mask as the comparison that it is.
    (void)applyPatternsGreedily(getOperation(), {});
    for (auto step : {limitKeys, storeStepWork, tidy})
      llvm::for_each(opsIn<MapOp>(getOperation()), step);
  }
};

} // namespace
} // namespace heddle::fused
