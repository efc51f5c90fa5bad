#include "compiler/tensor/Passes.h"
#include "compiler/tensor/analysis/Strategy.h"
#include "compiler/tensor/transforms/Attention.h"
#include "compiler/tensor/transforms/Inline.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace heddle::fused {
#define GEN_PASS_DEF_FUSE
#include "compiler/tensor/Passes.h.inc"

namespace {

/// These bound a kernel's compile time and its parameters.
constexpr size_t maxOps = 2000, maxLoads = 128;
/// An index with more divisions, one inside another, costs more than a store and a load.
constexpr unsigned maxDivisions = 12;
/// What may be computed more than once, in `Facts`' units.
constexpr int maxRepeatedWork = 6, maxRepeatedLoads = 3;

/// Of a map as the program has it, before anything is inlined into it.
struct Facts {
  /// With all that it would take along if it were inlined. A simple operation is one unit.
  int work = 0, loads = 0;
  bool reduces = false;
  /// It only picks an element, or none.
  bool isView = false;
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
  return isa<math::MathDialect>(op->getDialect()) || isa<arith::DivFOp>(op) ? 4 : 1;
}

bool isDirect(LoadOp load) {
  return !load.getGuard() && llvm::all_of(load.getIndices(), [](Value index) {
    return isa<BlockArgument>(index) || isZeroInteger(index);
  });
}

bool hasLongIndex(LoadOp load) {
  Algebra algebra;
  return !isDirect(load) && algebra.divisionsIn(algebra.positionOf(load)) >= maxDivisions;
}

MapOp kernelOf(Operation *op) { return op->getParentOfType<MapOp>(); }

/// Whether inlining can leave nothing to simplify or to hoist, only ops that are there twice.
bool isPlain(MapOp map, ArrayRef<LoadOp> loads) {
  auto isSimple = [](Operation *op) {
    auto load = dyn_cast<LoadOp>(op);
    return load ? isDirect(load) && isa<MapOp>(load->getParentOp())
                : !op->getNumRegions() &&
                      llvm::none_of(op->getOperandTypes(), llvm::IsaPred<IndexType>);
  };
  return map && map->getNumResults() == 1 && llvm::all_of(loads, isSimple) &&
         llvm::all_of(llvm::make_pointer_range(*map.getBody()), isSimple);
}

/// Keeps one of the loads that a kernel makes of the same element.
void mergeEqual(SmallVectorImpl<LoadOp> &loads) {
  for (size_t i = loads.size(); i-- > 0;)
    for (LoadOp &other : MutableArrayRef(loads).take_front(i))
      if (other->getBlock() == loads[i]->getBlock() &&
          llvm::equal(other.getIndices(), loads[i].getIndices())) {
        if (loads[i]->isBeforeInBlock(other))
          std::swap(other, loads[i]);
        loads[i].replaceAllUsesWith(other.getResult());
        loads[i].erase();
        loads.erase(&loads[i]);
        break;
      }
}

/// Equal sizes must be one value for two loads, or two reductions, to be seen as one. Upstream's
/// hash ignores regions, so it would compare each map with every other of its shape. Each gets a
/// hash of what it is made from to tell them apart.
void mergeEqualOps(func::FuncOp function) {
  constexpr StringLiteral key = "fused.hash";
  IRRewriter rewriter(function.getContext());
  DenseMap<Value, size_t> hashes;
  auto hashOf = [&](Value tensor) {
    tensor = withoutReshapes(tensor);
    return isa<BlockArgument>(tensor) ? cast<BlockArgument>(tensor).getArgNumber() : hashes[tensor];
  };
  for (MapOp map : opsIn<MapOp>(function)) {
    size_t hash = 0;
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

class Fuser {
public:
  void describe(Operation *op) {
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
      own.reduces |= isa<ReduceOp>(inner);
      if (isa<math::ExpOp>(inner))
        own.exponential = op;
    }
    own.isView = !own.work && !own.reduces && loads.size() <= 1;
    own.endsReduction = own.isEpilogue = own.reduces;
    Nest nest(map);
    for (LoadOp load : loads) {
      Facts source = factsOf(load.getSource());
      bool isStored = source.isEpilogue;
      own.work = std::min(own.work + (isStored ? 0 : source.work), INT16_MAX);
      own.loads = std::min(own.loads + (isStored ? 1 : source.loads), INT16_MAX);
      own.endsReduction |= source.endsReduction && isDirect(load);
      own.isEpilogue |= source.isEpilogue && isDirect(load) && nest.dependence.of(load) == nest.all;
      if (!own.exponential)
        own.exponential = source.exponential;
      if (source.summedExponential)
        own.summedExponential = source.summedExponential;
    }
    if (own.reduces)
      own.summedExponential = std::exchange(own.exponential, nullptr);
    // A kernel can store its result transposed for nothing, which leaves its readers plain rows.
    if (own.isView && own.endsReduction && loads[0].getSource().hasOneUse() &&
        loads[0].getIndices().size() == map.getExtents().size() &&
        nest.dependence.of(loads[0]) == nest.all)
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
        kernel.erase();
        return decide(op);
      }
    auto map = dyn_cast<MapOp>(op);
    // Tidying a kernel after each op of a long chain would take quadratic time.
    bool plain = isPlain(map, loads) && llvm::all_of(kernels, hasRoom);
    if (plain)
      mergeEqual(loads);
    // Only tidy indices can be compared.
    plain &= loads.size() == kernels.size();
    if (!plain && llvm::count_if(kernels, [&](MapOp kernel) { return catchUp(kernel); }))
      return decide(op);
    if (!loads.empty() && (map ? shouldInline(map, loads, kernels.size()) : true)) {
      llvm::for_each(loads, inlineLoad);
      if (plain)
        untidy.insert_range(kernels);
      else
        llvm::for_each(kernels, tidy);
      if (map && map.getStrategy() && !MapOp(kernels[0]).getStrategy())
        MapOp(kernels[0]).setStrategyAttr(map.getStrategyAttr());
      if (map && facts[map].reduces)
        lookForAttention(kernels[0]);
    }
    if (op->use_empty())
      op->erase();
    else if (map && facts[map].reduces)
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
  Facts factsOf(Value tensor) const {
    auto found = facts.find(tensor.getDefiningOp());
    return found == facts.end() ? Facts{.loads = 1} : found->second;
  }

  bool shouldInline(MapOp map, ArrayRef<LoadOp> loads, size_t kernels) {
    const Facts &own = facts[map];
    if (map.getInto() || !opsIn<scf::ForOp>(map).empty() ||
        llvm::any_of(loads, [&](LoadOp load) { return readsWhatItWrites(map, kernelOf(load)); }))
      return false;
    if (own.loads && llvm::any_of(loads, hasLongIndex))
      return false;
    bool isStoredAnyway = !llvm::all_of(map->getUsers(), llvm::IsaPred<LoadOp>);
    Dependence dependence;
    bool isFactor = llvm::any_of(loads, [&](LoadOp load) { return isReused(load, dependence); });
    if (own.isView ||
        (own.isCheap() && !(isFactor && own.endsReduction) && (!isStoredAnyway || !own.loads)))
      return own.isView || hasRoom(kernelOf(loads[0]));
    MapOp kernel = kernelOf(loads[0]);
    if (isStoredAnyway || isFactor || kernels > 1 || kernel->getBlock() != map->getBlock() ||
        !hasRoom(kernel))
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

  static bool hasRoom(MapOp kernel) {
    return opsIn<Operation *>(kernel).size() < maxOps && opsIn<LoadOp>(kernel).size() < maxLoads;
  }

  /// A scatter could then not work in place.
  static bool readsWhatItWrites(MapOp map, MapOp kernel) {
    return kernel.getInto() && llvm::any_of(opsIn<LoadOp>(map), [&](LoadOp load) {
             return withoutReshapes(load.getSource()) == withoutReshapes(kernel.getInto());
           });
  }

  /// Whether several blocks need the same element in their loops, as with a product's factor.
  static bool isReused(LoadOp load, Dependence &dependence) {
    for (Operation *loop = load->getParentOp(); !isa<MapOp>(loop); loop = loop->getParentOp())
      if (dependence.parallel(loop) & ~dependence.of(load))
        return true;
    return false;
  }

  bool admitsReduction(MapOp kernel, MapOp map, ArrayRef<LoadOp> loads) {
    LoadOp load = loads[0];
    if (load->getBlock() != kernel.getBody() ||
        llvm::any_of(loads, [](LoadOp each) { return bool(each.getGuard()); }))
      return false;
    Nest outer(kernel), inner(map);
    Variables rows = outer.dependence.of(load);
    if (outer.multiplies() ||
        !outer.algebra.isAtMost(outer.countOf(rows), productOf(outer.algebra.sizesOf(load))))
      return false;
    if (inner.multiplies()) {
      // The product's sides must stay apart under the kernel's indices.
      auto side = [&](Variables variables) {
        Variables mapped = 0;
        for (auto [dim, index] : llvm::enumerate(load.getIndices()))
          mapped |= variables >> dim & 1 ? outer.dependence.of(index) : 0;
        return mapped;
      };
      Variables m = side(inner.rows), n = side(inner.columns), batch = side(inner.batch);
      return outer.reductions.empty() && rows == outer.all && !(m & n) && !((m | n) & batch);
    }
    if (outer.reductions.empty() && rows == outer.all)
      return true;
    // Where attention divides last, its sum must leave the kernel free for its product.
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
    auto product = nest.reductions.size() == 1 ? dyn_cast<ReduceOp>(nest.reductions[0]) : nullptr;
    if (!product || !factorsOf(product))
      return;
    auto [a, b] = *factorsOf(product);
    for (auto [weight, value] : {std::pair(a, b), std::pair(b, a)}) {
      Variables ofValues = nest.dependence.parallel(value) & ~nest.dependence.of(weight);
      if (ofValues && llvm::any_of(opsIn<LoadOp>(product), [&](LoadOp load) {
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
    mergeEqualOps(getOperation());
    SmallVector<Operation *> ops = llvm::filter_to_vector(opsIn<Operation *>(getOperation()),
                                                          llvm::IsaPred<MapOp, array::ReshapeOp>);
    Fuser fuser;
    for (Operation *op : ops)
      fuser.describe(op);
    for (Operation *op : llvm::reverse(ops))
      fuser.decide(op);
    for (MapOp kernel : opsIn<MapOp>(getOperation()))
      fuser.catchUp(kernel);

    // Folding leaves a mask as the comparison that it is.
    (void)applyPatternsGreedily(getOperation(), {});
    llvm::for_each(opsIn<AttendOp>(getOperation()), limitKeys);
    llvm::for_each(opsIn<MapOp>(getOperation()), tidy);
  }
};

} // namespace
} // namespace heddle::fused
