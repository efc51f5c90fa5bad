#include "compiler/tile/analysis/Hazards.h"

#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/ir/TensorMemory.h"

#include "llvm/ADT/SparseBitVector.h"

namespace heddle::tile {

namespace {

struct Access {
  Operation *op;
  bool writes;
  /// Its buffer is null for global memory.
  BufferUse use;
  SmallVector<AllocOp, 1> allocations;
};

bool overlap(AllocOp a, AllocOp b) {
  auto begin = [](AllocOp op) { return int64_t(op.getOffset().value_or(0)); };
  auto end = [&](AllocOp op) { return begin(op) + op.getType().getBytes(); };
  return isInTensorMemory(a) == isInTensorMemory(b) && begin(a) < end(b) && begin(b) < end(a);
}

bool isAsWritten(const Access &access) {
  return llvm::any_of(access.allocations, [](AllocOp op) { return op->hasAttr(asWrittenAttr); });
}

bool overlap(const Access &earlier, const Access &later) {
  return llvm::any_of(earlier.allocations, [&](AllocOp a) {
    return llvm::any_of(later.allocations, [&](AllocOp b) { return overlap(a, b); });
  });
}

/// A wait starts nothing. It marks the point at which an earlier access really happens.
bool isWait(Operation *op) { return isa<AsyncWaitOp, DotWaitOp, TmaWaitOp, AwaitDotsOp>(op); }

/// One thread does these, and so keeps their order.
bool isByLeader(Operation *op) {
  return isa<InitMbarrierOp, InvalidateMbarrierOp, ArriveOp, TmaLoadOp, TmaStoreOp, CancelOp,
             TensorDotOp, TensorCopyOp, TensorCommitOp>(op) &&
         !rowsOf(op);
}

/// Whether two updates give the same in either order, but for rounding.
template <typename Update>
bool commute(Operation *first, Operation *second) {
  using enum AtomicKind;
  auto x = dyn_cast<Update>(first), y = dyn_cast<Update>(second);
  return x && y && x->use_empty() && y->use_empty() && x.getKind() == y.getKind() &&
         getElementTypeOrSelf(x) == getElementTypeOrSelf(y) &&
         !llvm::is_contained({Exchange, Store, Cas}, x.getKind());
}

bool racesInShared(const Access &earlier, const Access &later) {
  auto isRingStage = [](Value buffer) { return withoutViews(buffer).getDefiningOp<StageOp>(); };
  if (isWait(later.op) || !overlap(earlier, later))
    return false;
  if (earlier.allocations != later.allocations)
    return true;
  if (!isAsWritten(earlier))
    return !isRingStage(earlier.use.buffer) || !isRingStage(later.use.buffer);
  // No barrier would hold background work back: that takes its author's wait.
  return earlier.use.starts == Background::None &&
         !(isByLeader(earlier.op) && isByLeader(later.op)) &&
         !commute<SharedIndexOp>(earlier.op, later.op);
}

bool needsFence(const Access &earlier, const Access &later) {
  auto isByUnit = [](const Access &access) { return access.use.starts > Background::Copy; };
  return isByUnit(later) && isAsWritten(later) && !isInTensorMemory(later.use.buffer) &&
         !earlier.use.isMbarrier && !isByUnit(earlier) && earlier.use.starts != Background::Copy &&
         (!isWait(earlier.op) || earlier.writes) && overlap(earlier, later);
}

/// The cluster's other blocks access this one's memory as it accesses theirs. So its mbarriers must
/// be initialised, and earlier users of the memory must be done. The author orders all else, except
/// the threads' own accesses to what a pair's MMA uses, in a kernel without roles.
bool racesInCluster(const Access &earlier, const Access &later) {
  auto isRemote = [](Value operand) {
    return isa_and_nonnull<InBlockOp, MulticastOp>(operand.getDefiningOp());
  };
  if (!overlap(earlier, later) ||
      (llvm::none_of(later.op->getOperands(), isRemote) && !worksForPair(later.op)))
    return false;
  if (isa<InitMbarrierOp>(earlier.op) || llvm::none_of(earlier.allocations, [&](AllocOp alloc) {
        return llvm::is_contained(later.allocations, alloc);
      }))
    return !worksForPair(earlier.op);
  return worksForPair(later.op) && earlier.use.starts == Background::None &&
         (earlier.writes || later.writes) && !forkAround(earlier.op);
}

Ordering orderingOf(Operation *op) {
  auto atomic = dyn_cast<AtomicOp>(op);
  return atomic ? atomic.getOrdering() : Ordering::Relaxed;
}

/// Any two pointers may be the same array, so a write keeps its order with every other access. So
/// do all accesses around an atomic that acquires or releases.
bool racesInGlobal(const Access &earlier, const Access &later, bool sameIteration) {
  if (llvm::is_contained({Ordering::Acquire, Ordering::Both}, orderingOf(earlier.op)) ||
      llvm::is_contained({Ordering::Release, Ordering::Both}, orderingOf(later.op)))
    return true;
  auto first = cast<AccessInterface>(earlier.op), second = cast<AccessInterface>(later.op);
  if ((!earlier.writes && !later.writes) || later.op->hasAttr(apartAttr) ||
      commute<AtomicOp>(earlier.op, later.op))
    return false;
  // Only the first copy of an element writes, but every copy reads.
  const Layout &layout = layoutOf(first.getTile());
  bool readByCopies = layout.redundantThreads() && !(earlier.writes && later.writes);
  return !sameIteration || readByCopies || first.getAddress() != second.getAddress() ||
         layout != layoutOf(second.getTile());
}

class HazardFinder {
public:
  HazardFinder(FunctionOpInterface function, Remedy remedy) : remedy(remedy) {
    function->walk([&](Operation *op) { collect(op); });
    function->walk([&](Operation *op) { collectAwaited(op); });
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

  void add(Access access) {
    accessesOf[access.op].push_back(accesses.size());
    accesses.push_back(std::move(access));
  }

  void collect(Operation *op) {
    if (isa<AccessInterface>(op))
      add({op, isa<StoreOp, AtomicOp>(op)});
    for (const BufferUse &use : bufferUsesOf(op))
      add({op, use.writes, use, allocationsOf(use.buffer)});
  }

  /// An author's wait may end any work of its kind that the same warps start.
  void collectAwaited(Operation *op) {
    Background kind = writtenWaitOf(op).ends;
    for (size_t i = 0; kind != Background::None && i < accesses.size(); ++i)
      if (Access work = accesses[i];
          work.use.starts == kind &&
          work.op->getParentOfType<RoleOp>() == op->getParentOfType<RoleOp>())
        add({op, work.writes, {work.use.buffer, work.writes}, work.allocations});
  }

  bool races(const Access &earlier, const Access &later, bool sameIteration) const {
    bool conflicts = earlier.writes || later.writes;
    if (remedy == Remedy::Fence)
      return conflicts && needsFence(earlier, later);
    if (remedy == Remedy::ClusterBarrier)
      return racesInCluster(earlier, later);
    // One thread arrives on behalf of all, so all must have finished their accesses first.
    if (isa<ArriveOp, TensorCommitOp>(later.op))
      return !isByLeader(earlier.op) && earlier.use.starts == Background::None;
    if (earlier.use.buffer && later.use.buffer)
      return conflicts && racesInShared(earlier, later);
    return !earlier.use.buffer && !later.use.buffer && racesInGlobal(earlier, later, sameIteration);
  }

  bool cures(Operation *op) const {
    if (remedy == Remedy::Fence)
      return isa<AsyncFenceOp>(op);
    if (remedy == Remedy::ClusterBarrier)
      return isa<ClusterBarrierOp>(op);
    return isa<BarrierOp, ClusterBarrierOp, ForkOp, RejoinOp>(op);
  }

  /// All blocks and all their warps must come to a cluster's barrier, so that one also leaves
  /// branches and roles.
  Operation *placeBetween(Operation *earlier, Operation *later) const {
    bool isForAll = remedy == Remedy::ClusterBarrier;
    Operation *place = later;
    for (Operation *outer = later; !outer->isAncestor(earlier); outer = outer->getParentOp())
      if ((isForAll || isa<LoopLikeOpInterface>(outer)) && !barriers.contains(outer))
        place = outer;
    ForkOp fork = isForAll ? forkAround(place) : nullptr;
    return fork && fork != forkAround(earlier) && !barriers.contains(fork) ? fork : place;
  }

  /// The racing access that is deepest inside the loops around `op`, if there is any.
  std::optional<Hazard> check(Operation *op, const Pending &pending) const {
    std::optional<Hazard> worst;
    for (unsigned later : accessesOf.lookup(op))
      for (const auto *set : {&pending.current, &pending.older})
        for (unsigned earlier : *set) {
          if (!races(accesses[earlier], accesses[later], set == &pending.current))
            continue;
          Hazard hazard{accesses[earlier].op, op, placeBetween(accesses[earlier].op, op)};
          if (!worst || worst->barrierBefore->isProperAncestor(hazard.barrierBefore))
            worst = hazard;
        }
    return worst;
  }

  bool visit(Region &region, Pending &pending) {
    for (Operation &op : region.getOps()) {
      if (cures(&op) || barriers.contains(&op))
        pending = {};
      if (std::optional<Hazard> hazard = check(&op, pending)) {
        hazards.push_back(*hazard);
        barriers.insert(hazard->barrierBefore);
        if (hazard->barrierBefore != &op)
          return false;
        pending = {};
      }
      if (auto scan = dyn_cast<ScanOp>(op);
          scan && !scan.getScratch().empty() && remedy == Remedy::Barrier)
        pending = {};
      if (auto fork = dyn_cast<ForkOp>(op); fork && !visitRoles(fork, pending))
        return false;
      for (unsigned access : accessesOf.lookup(&op))
        pending.current.set(access);
      if (isa<scf::SCFDialect>(op.getDialect()) && op.getNumRegions() &&
          !visitRegions(&op, pending))
        return false;
    }
    return true;
  }

  bool visitRoles(ForkOp fork, Pending &pending) {
    Pending entry = pending;
    for (RoleOp role : fork.getOps<RoleOp>()) {
      Pending own = entry;
      if (!visit(role.getRegion(), own))
        return false;
      // The end of the roles is a barrier only for their own block.
      if (remedy == Remedy::ClusterBarrier)
        pending.merge(own);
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

  Remedy remedy;
  SmallVector<Access, 0> accesses;
  DenseMap<Operation *, SmallVector<unsigned, 2>> accessesOf;
  DenseSet<Operation *> barriers;
};

} // namespace

SmallVector<Hazard> findHazards(FunctionOpInterface function, Remedy remedy) {
  return HazardFinder(function, remedy).hazards;
}

} // namespace heddle::tile
