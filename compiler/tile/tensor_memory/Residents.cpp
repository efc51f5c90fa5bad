#include "compiler/tile/tensor_memory/Residents.h"

#include "compiler/tile/transforms/RunAhead.h"

#include "mlir/Analysis/SliceAnalysis.h"

#include <list>

namespace heddle::tile {

namespace {

Value truth(ImplicitLocOpBuilder &b, bool value) {
  return arith::ConstantIntOp::create(b, value, 1);
}

Resident allocate(ImplicitLocOpBuilder &top, const Slot &slot) {
  auto cells = RankedTensorType::get({1 << tensorLaneBits, slot.columns}, top.getI32Type());
  return {AllocOp::create(top, slot.tenants[0].dots[0]->getLoc(),
                          tensorBufferFor(cells, /*packed=*/false))};
}

/// Moves the accumulators of one slot into it.
class Mover {
public:
  Mover(Resident &resident, MLIRContext *context)
      : resident(resident), b(resident.ring.getLoc(), context) {}

  /// `dot` has the operands of `old`, and stands just after it.
  void replace(DotOp old, TensorDotOp dot) {
    resident.dots.insert(dot);
    b.setLoc(old.getLoc());
    b.setInsertionPointAfter(dot);
    load(old.getResult(), truth(b, true));
    entries.push_back({&old.getCMutable(), &dot.getAccumulatesMutable()});
  }

  void carry(const Tie &tie) {
    for (Value value : tie.values) {
      b.setLoc(value.getLoc());
      b.setInsertionPointAfterValue(value);
      load(value, value);
      value.setType(b.getI1Type());
    }
    for (OpOperand *source : tie.sources)
      entries.push_back({source, source});
    if (auto loop = dyn_cast<scf::ForOp>(tie.sources[0]->getOwner()))
      carried.emplace_back(loop, cast<BlockArgument>(tie.values[0]));
  }

  void placeStores() {
    for (auto [tile, flag] : entries) {
      b.setLoc(tile->getOwner()->getLoc());
      b.setInsertionPoint(tile->getOwner());
      auto store = TensorStoreOp::create(b, tile->get(), view(tile->get().getType()));
      resident.accesses.insert(store);
      flags[store] = flag;
      flag->set(truth(b, true));
    }
  }

  void finish(func::FuncOp kernel) {
    SmallVector<TensorStoreOp> stores = collectOps<TensorStoreOp>(kernel);
    llvm::erase_if(stores, [&](TensorStoreOp store) { return !flags.contains(store); });
    llvm::erase_if(stores, [&](TensorStoreOp store) { return forward(store, *flags[store]); });
    // Where threads rewrite the tile anyway, zeros spare each of their loads a branch.
    auto isZero = [](TensorStoreOp store) { return isAllZeroBits(store.getValue()); };
    bool isRewritten = !llvm::all_of(stores, isZero);
    for (TensorStoreOp store : stores) {
      resident.mayRotate &= !isRewritten;
      if (!isZero(store) || (isRewritten && !resident.dots.contains(flags[store]->getOwner())))
        continue;
      b.setInsertionPoint(store);
      flags[store]->set(truth(b, false));
      erase(store);
    }
    for (TensorLoadOp each : loads)
      settle(each);
    for (auto [loop, flag] : carried)
      resolve(loop, flag);
  }

private:
  Value view(Type tile) {
    return ViewOp::create(b, tensorBufferFor(tileOf(tile), /*packed=*/false), resident.ring);
  }

  void load(Value tile, Value holds) {
    auto op = TensorLoadOp::create(b, tile.getType(), view(tile.getType()), holds);
    tile.replaceAllUsesExcept(op, op);
    resident.accesses.insert(loads.emplace_back(op));
  }

  void erase(Operation *access) {
    Operation *own = viewOf(access);
    resident.accesses.remove(access);
    access->erase();
    own->erase();
  }

  bool writes(Operation *root) const {
    return anyOp(root, [&](Operation *op) {
      return resident.dots.contains(op) ||
             (isa<TensorStoreOp>(op) && resident.accesses.contains(op));
    });
  }

  /// Erases a store if the slot has its tile already.
  bool forward(TensorStoreOp store, OpOperand &flag) {
    auto source = store.getValue().getDefiningOp<TensorLoadOp>();
    if (!source || !resident.accesses.contains(source))
      return false;
    for (Operation *op = store; op != source;) {
      bool leaves = !op->getPrevNode();
      op = leaves ? op->getParentOp() : op->getPrevNode();
      if (leaves ? isa<LoopLikeOpInterface>(op) : writes(op))
        return false;
    }
    flag.set(source.getHolds());
    // A load also marks a wait for the dots before it, unless a later one is sure to follow.
    Operation *user = flag.getOwner();
    if (isa<scf::YieldOp>(user) && user->getBlock() != source->getBlock())
      user = user->getParentOp();
    passedOn[source] |= user->getBlock() == source->getBlock();
    erase(store);
    return true;
  }

  /// A load goes to its first use, and what threads make of it to the next store.
  void settle(TensorLoadOp load) {
    bool isFollowed = passedOn.lookup(load);
    if (load.use_empty() && isFollowed)
      return erase(load);
    resident.mayRotate &= !passedOn.contains(load);
    if (load.use_empty())
      return;
    SetVector<Operation *> made;
    getForwardSlice(load.getResult(), &made, ForwardSliceOptions([&](Operation *op) {
                      return op->getBlock() == load->getBlock() &&
                             (resident.accesses.contains(op) || (isElementwise(op) && isPure(op)));
                    }));
    if (llvm::any_of(made, llvm::IsaPred<TensorStoreOp>))
      for (Operation *op : llvm::reverse(made))
        if (!isa<TensorStoreOp>(op))
          op->moveBefore(firstHolding(op->getBlock(), op->getUsers()));

    // The operands' buffers live until this load. Moved past an allocation, it would keep that from
    // reusing their memory.
    bool isInLoop = bool(loopAround(load));
    for (Operation *next = load->getNextNode();;) {
      Operation *user = firstHolding(next->getBlock(), load->getUsers());
      while (next != user && !writes(next) && (isInLoop || !isa<AllocOp>(next)))
        next = next->getNextNode();
      load->moveBefore(next);
      viewOf(load)->moveBefore(load);
      auto branch = dyn_cast<scf::IfOp>(next);
      auto hasAllUsers = [&](Region &arm) {
        return llvm::all_of(load->getUsers(),
                            [&](Operation *op) { return arm.findAncestorOpInRegion(*op); });
      };
      if (!branch || !isFollowed || llvm::none_of(branch->getRegions(), hasAllUsers))
        return;
      next = &llvm::find_if(branch->getRegions(), hasAllUsers)->front().front();
    }
  }

  /// A slot that each iteration fills holds a tile from the second on, so the loop need not say.
  void resolve(scf::ForOp loop, BlockArgument flag) {
    if (!matchPattern(loop.getTiedLoopYieldedValue(flag)->get(), m_One()))
      return;
    Value before = loop.getTiedLoopInit(flag)->get();
    b.setInsertionPointToStart(loop.getBody());
    flag.replaceAllUsesWith(b.createOrFold<arith::OrIOp>(
        arith::CmpIOp::create(b, arith::CmpIPredicate::ne, loop.getInductionVar(),
                              loop.getLowerBound()),
        before));
    b.setInsertionPointAfter(loop);
    loop.getTiedLoopResult(flag).replaceAllUsesWith(
        b.createOrFold<arith::OrIOp>(runsAtAll(b, loop), before));
  }

  Resident &resident;
  ImplicitLocOpBuilder b;
  /// Where a tile enters the slot, and the operand that says whether the slot then holds one.
  SmallVector<std::pair<OpOperand *, OpOperand *>> entries;
  DenseMap<Operation *, OpOperand *> flags;
  SmallVector<TensorLoadOp> loads;
  SmallVector<std::pair<scf::ForOp, BlockArgument>> carried;
  /// The loads whose tiles stay in use in the slot, and whether that is so on every path.
  DenseMap<Operation *, bool> passedOn;
};

/// Stores a computed A as soon as it exists and the slot's last dot has started.
Value storeOperand(DotOp dot, Resident &resident) {
  Operation *place = dot, *source = dot.getA().getDefiningOp();
  while (source && source->getBlock() == dot->getBlock() && place->getPrevNode() != source &&
         !holdsAny(place->getPrevNode(), resident.dots))
    place = place->getPrevNode();
  ImplicitLocOpBuilder b(dot.getLoc(), place);
  BufferType type = tensorBufferFor(tileOf(dot.getA()), /*packed=*/true);
  resident.accesses.insert(
      TensorStoreOp::create(b, dot.getA(), ViewOp::create(b, type, resident.ring)));
  b.setInsertionPoint(dot);
  return ViewOp::create(b, type, resident.ring);
}

} // namespace

Operation *viewOf(Operation *op) {
  return op->getOperand(isa<TensorDotOp>(op) ? 2 : isa<TensorStoreOp>(op)).getDefiningOp();
}

bool holdsAny(Operation *root, const SetVector<Operation *> &ops) {
  return llvm::any_of(ops, [&](Operation *op) { return root->isAncestor(op); });
}

Residents::Residents(const Slots &slots, ImplicitLocOpBuilder &top) {
  auto kernel = cast<func::FuncOp>(top.getInsertionBlock()->getParentOp());
  ImplicitLocOpBuilder b(kernel.getLoc(), kernel.getContext());
  DenseMap<Operation *, std::pair<Operation *, bool>> waits;
  for (DotWaitOp wait : collectOps<DotWaitOp>(kernel)) {
    b.setInsertionPoint(wait);
    if (auto dot = wait.getSource().getDefiningOp<DotOp>())
      waits[dot] = {AsyncFenceOp::create(b), wait.getPending() > 0};
    replaceOp(wait, wait.getSource());
  }

  std::list<Mover> movers;
  accumulators = llvm::map_to_vector<2>(slots.accumulators,
                                        [&](const Slot &slot) { return allocate(top, slot); });
  DenseMap<Operation *, TensorDotOp> made;
  for (auto [number, slot] : llvm::enumerate(slots.accumulators)) {
    Mover &mover = movers.emplace_back(accumulators[number], kernel.getContext());
    for (const Accumulator &tenant : slot.tenants) {
      for (DotOp dot : tenant.dots) {
        b.setLoc(dot.getLoc());
        b.setInsertionPointAfter(dot);
        Issue issue{.wait = waits.at(dot).first,
                    .inFlight = waits.at(dot).second,
                    .slot = unsigned(number)};
        llvm::copy_if(dot->getOperands(), std::back_inserter(issue.buffers),
                      [](Value operand) { return isa<BufferType>(operand.getType()); });
        Value always = truth(b, true);
        Value accumulator = ViewOp::create(b, tensorBufferFor(dot.getType(), /*packed=*/false),
                                           accumulators[number].ring);
        SmallVector<Value> scales;
        for (Value source : dot.getScales())
          TensorCopyOp::create(b, source,
                               scales.emplace_back(AllocOp::create(top, tensorScalesFor(source))));
        // B stands in for a computed A, until that has been stored.
        issue.dot = made[dot] =
            TensorDotOp::create(b, isa<BufferType>(dot.getA().getType()) ? dot.getA() : dot.getB(),
                                dot.getB(), accumulator, always, scales);
        issue.first = accumulator.getDefiningOp()->getNextNode();
        issues.push_back(issue);
        mover.replace(dot, issue.dot);
      }
      for (const Tie &tie : tenant.ties)
        mover.carry(tie);
    }
  }
  for (const Slot &slot : slots.operands) {
    Resident &resident = operands.emplace_back(allocate(top, slot));
    for (const Accumulator &tenant : slot.tenants) {
      DotOp dot = tenant.dots[0];
      made[dot].getAMutable().assign(storeOperand(dot, resident));
      resident.dots.insert(made[dot]);
    }
  }
  for (Mover &mover : movers)
    mover.placeStores();
  for (Operation *dot : llvm::make_first_range(made))
    dot->erase();
  for (Mover &mover : movers)
    mover.finish(kernel);
}

} // namespace heddle::tile
