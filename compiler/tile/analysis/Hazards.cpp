#include "compiler/tile/analysis/Hazards.h"

#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/ir/Channel.h"

#include "llvm/ADT/SparseBitVector.h"

namespace heddle::tile {

namespace {

struct Access {
  Operation *op;
  bool writes;
  /// Null for global memory.
  Value buffer;
  Origins origins;
};

bool overlap(AllocOp a, AllocOp b) {
  auto begin = [](AllocOp op) { return int64_t(op.getOffset().value_or(0)); };
  auto end = [&](AllocOp op) {
    return begin(op) + op.getType().getStageBytes() * op.getType().getStages();
  };
  return begin(a) < end(b) && begin(b) < end(a);
}

bool racesInShared(const Access &earlier, const Access &later) {
  // A wait starts nothing. It marks the point at which an earlier access really happens.
  if (isa<AsyncWaitOp, DotWaitOp, BulkWaitOp>(later.op))
    return false;
  AllocOp a = allocationOf(earlier.buffer), b = allocationOf(later.buffer);
  if (a == b && isRingStage(earlier.buffer) && isRingStage(later.buffer))
    return false;
  return overlap(a, b);
}

Ordering orderingOf(Operation *op) {
  auto atomic = dyn_cast<AtomicOp>(op);
  return atomic ? atomic.getOrdering() : Ordering::Relaxed;
}

/// A program sees its own stores through any pointer. It also keeps the order of other accesses
/// through one parameter, and of those around an atomic that acquires or releases.
bool racesInGlobal(const Access &earlier, const Access &later, bool sameIteration) {
  if (llvm::is_contained({Ordering::Acquire, Ordering::Both}, orderingOf(earlier.op)) ||
      llvm::is_contained({Ordering::Release, Ordering::Both}, orderingOf(later.op)))
    return true;
  auto first = cast<AccessInterface>(earlier.op), second = cast<AccessInterface>(later.op);
  if ((!earlier.writes && !later.writes) ||
      (isa<AtomicOp>(earlier.op) && isa<AtomicOp>(later.op) && later.op->use_empty()))
    return false;
  // Only the first copy of an element writes, but every copy reads.
  const Layout &layout = layoutOf(first.getTile());
  bool readByCopies = layout.redundantThreads() && !(earlier.writes && later.writes);
  if (sameIteration && !readByCopies && first.getAddress() == second.getAddress() &&
      layout == layoutOf(second.getTile()))
    return false;
  if (earlier.writes && !isa<StoreOp>(later.op))
    return true;
  return earlier.origins.mayShare(later.origins) ||
         (readByCopies && first.getTile().getShape() == second.getTile().getShape());
}

class HazardFinder {
public:
  explicit HazardFinder(FunctionOpInterface function) {
    function->walk([&](Operation *op) { collect(op); });
    // A barrier before a loop changes what was pending in ops already visited: so start again.
    for (Pending pending; !visit(function.getFunctionBody(), pending);)
      pending = {};
  }
  SmallVector<Hazard> hazards;

private:
  /// The accesses since the last barrier, made in this iteration of their loops or an earlier one.
  struct Pending {
    llvm::SparseBitVector<> current, older;
    bool merge(const Pending &other) {
      bool grew = current |= other.current;
      return (older |= other.older) || grew;
    }
  };

  void collect(Operation *op) {
    auto add = [&](Access access) {
      accessesOf[op].push_back(accesses.size());
      accesses.push_back(std::move(access));
    };
    if (auto access = dyn_cast<AccessInterface>(op))
      add({op, isa<StoreOp, AtomicOp>(op), {}, originsOf(access.getAddress())});
    for (Value operand : op->getOperands())
      if (isa<BufferType>(operand.getType()) && !isa<ViewOp, StageOp>(op))
        add({op, hasEffect<MemoryEffects::Write>(op, operand), operand});
  }

  bool races(const Access &earlier, const Access &later, bool sameIteration) const {
    if (earlier.buffer && later.buffer)
      return (earlier.writes || later.writes) && racesInShared(earlier, later);
    return !earlier.buffer && !later.buffer && racesInGlobal(earlier, later, sameIteration);
  }

  /// The racing access that is deepest inside the loops around `op`, if there is any.
  std::optional<Hazard> check(Operation *op, const Pending &pending) const {
    std::optional<Hazard> worst;
    for (unsigned later : accessesOf.lookup(op))
      for (const auto *set : {&pending.current, &pending.older})
        for (unsigned earlier : *set) {
          if (!races(accesses[earlier], accesses[later], set == &pending.current))
            continue;
          Hazard hazard{accesses[earlier].op, op, op};
          for (Operation *outer = op; !outer->isAncestor(hazard.earlier);
               outer = outer->getParentOp())
            if (isa<LoopLikeOpInterface>(outer) && !barriers.contains(outer))
              hazard.barrierBefore = outer;
          if (!worst || worst->barrierBefore->isProperAncestor(hazard.barrierBefore))
            worst = hazard;
        }
    return worst;
  }

  bool visit(Region &region, Pending &pending) {
    for (Operation &op : region.getOps()) {
      if (isa<BarrierOp, ClusterBarrierOp>(op) || barriers.contains(&op))
        pending = {};
      if (std::optional<Hazard> hazard = check(&op, pending)) {
        hazards.push_back(*hazard);
        barriers.insert(hazard->barrierBefore);
        if (hazard->barrierBefore != &op)
          return false;
        pending = {};
      }
      if (auto scan = dyn_cast<ScanOp>(op); scan && !scan.getScratch().empty())
        pending = {};
      for (unsigned access : accessesOf.lookup(&op))
        pending.current.set(access);
      if (isa<scf::SCFDialect>(op.getDialect()) && op.getNumRegions() &&
          !visitRegions(&op, pending))
        return false;
    }
    return true;
  }

  bool visitRegions(Operation *op, Pending &pending) {
    if (!isa<LoopLikeOpInterface>(op)) {
      Pending entry = std::exchange(pending, {});
      for (Region &region : op->getRegions()) {
        Pending branch = entry;
        if (!visit(region, branch))
          return false;
        pending.merge(branch);
      }
      return true;
    }
    for (Pending top = pending;;) {
      Pending state = top;
      for (Region &region : op->getRegions()) {
        if (!visit(region, state))
          return false;
        pending.merge(state);
      }
      state.older |= std::exchange(state.current, {});
      if (!top.merge(state))
        return true;
    }
  }

  SmallVector<Access, 0> accesses;
  DenseMap<Operation *, SmallVector<unsigned, 2>> accessesOf;
  DenseSet<Operation *> barriers;
};

} // namespace

SmallVector<Hazard> findHazards(FunctionOpInterface function) {
  return HazardFinder(function).hazards;
}

} // namespace heddle::tile
