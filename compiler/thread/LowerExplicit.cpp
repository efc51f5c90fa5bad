// Parts of buffers, mbarriers, waits and picked rows, where an author has put them.
#include "compiler/thread/SharedTile.h"

namespace heddle::thread {

using namespace tile;

namespace {

void lowerPart(Lowering &l, PartOp op) {
  Value source = op.getSource();
  Value first = l.b.i32(int64_t(layoutOf(source).offsetOf(op.getFirst())) * elementBytes(source));
  l.define(op, {l.b.advance(pointerInto(l, source, first), l.scalar(op.getIndex()),
                            int(op.getSource().getType().getStageBytes()))});
}

/// A tile that passes through the wait keeps its readers behind it, and its registers to itself.
void lowerAwaitDots(Lowering &l, AwaitDotsOp op) {
  llvm::MapVector<Type, Registers> accumulators;
  Registers operands;
  // An accumulator fills whole registers.
  auto mayAccumulate = [&](Value tile) {
    return elementBytes(tile) == 4 || (getElementTypeOrSelf(tile).isF16() && l[tile].size() > 1);
  };
  for (Value tile : op.getTiles())
    if (mayAccumulate(tile))
      accumulators[registerType(tile.getType())].append(l[tile]);
    else
      operands.append(l.b.pack(l[tile]));
  if (accumulators.empty())
    accumulators[l.b.getF32Type()] = {};
  for (Registers &values : llvm::make_second_range(accumulators))
    values = l.as<WarpgroupMmaEmitter>().waitForMmas(values, operands, int(op.getPending()));
  DenseMap<Type, size_t> taken;
  for (auto [tile, result] : llvm::zip(op.getTiles(), op.getResults())) {
    Type type = registerType(tile.getType());
    Registers ready = l[tile];
    for (Value &value : ready)
      value = mayAccumulate(tile) ? accumulators[type][taken[type]++] : value;
    l.define(result, ready);
  }
}

void lowerWriteMap(Lowering &l, WriteMapOp op) {
  auto array = llvm::map_to_vector(op.getArray(), [&](Value value) { return l.scalar(value); });
  // The leader is in this warp, and only the leader starts copies.
  l.asFirstWarp([&] {
    l.as<TmaEmitter>().writeMap(op, l.scalar(op.getSlot()), l.scalar(op.getDraft()), array);
  });
}

void lowerClusterLoad(Lowering &l, ClusterLoadOp op) {
  ThreadBuilder &b = l.b;
  auto &cluster = l.as<ClusterEmitter>();
  BitList steps(op.getSteps());
  auto placeOf = [&](Bits element) { return combine(steps, element); };
  Value own = b.flip(l.scalar(op.getFirst()),
                     b.apply(llvm::map_to_vector(layoutOf(op).threadBases(), placeOf)));
  Type type = registerType(op.getType());
  l.define(op, [&](Bits element) {
    Value place = b.flip(own, b.i32(placeOf(element)));
    Value address =
        cluster.addressInBlock(pointerToElement(l, op.getBuffer(), place),
                               arith::DivUIOp::create(b, place, b.i32(maxTileElements)));
    return b.unpack(cluster.loadFromCluster(address, b.wordType(type, 1)), type)[0];
  });
}

/// A lane of each warp copies that warp's rows.
void lowerRowCopy(Lowering &l, Operation *op) {
  ThreadBuilder &b = l.b;
  const Layout &layout = layoutOf(rowsOf(op).getIndices());
  if (layout.mask(Layout::Lane) || layout.mask(Layout::Warp) % gatheredRows)
    return l.refuse(op, "needs four neighbouring indices together, in every lane of a warp");
  Bits copies = layout.redundantThreads() & -l.chip.warpSize;
  Value isFirst = b.equals(b.mask(l.warpUniformThreadId(), copies), 0);
  b.when(isFirst, [&] {
    b.when(l.as<RoleEmitter>().electLane(), [&] {
      if (auto store = dyn_cast<TmaStoreOp>(op))
        return l.as<TmaEmitter>().startTmaStores(
            boxesOf(l, store.getBuffer(), store.getWindow(), store.getEviction()),
            AtomicKind::Store);
      auto load = cast<TmaLoadOp>(op);
      for (const BoxCopy &box : boxesOf(l, load.getBuffer(), load.getWindow(), load.getEviction()))
        l.as<TmaEmitter>().startTmaLoad(box, {l.scalar(load.getChannel())});
    });
  });
}

/// Each thread counts its own groups of stores. So where several warps scatter, those that have no
/// part in a store close an empty group, and a wait leaves the same stores running in all.
void keepCountOfStores(Lowering &l, TmaStoreOp op) {
  if (!anyOp(l.source, [](TmaStoreOp store) { return rowsOf(store); }))
    return;
  ThreadBuilder &b = l.b;
  Bits idle = rowsOf(op) ? layoutOf(rowsOf(op).getIndices()).redundantThreads() : ~Bits(0);
  Value warp = b.mask(l.warpUniformThreadId(), idle & -l.chip.warpSize);
  b.when(b.compare(arith::CmpIPredicate::ne, warp, 0),
         [&] { l.as<TmaEmitter>().startTmaStores({}, AtomicKind::Store); });
}

void fenceCluster(ThreadBuilder &b, bool isNeeded) {
  if (isNeeded)
    LLVM::FenceOp::create(b, LLVM::AtomicOrdering::acq_rel, "cluster");
}

void lowerInit(Lowering &l, InitMbarrierOp op) {
  l.asLeader([&] {
    l.as<MbarrierEmitter>().initMbarrier({l.scalar(op.getMbarrier())}, int(op.getArrivals()));
    if (l.chip.tma)
      l.as<TmaEmitter>().fenceAsync();
  });
}

void lowerArrive(Lowering &l, ArriveOp op) {
  Address mbarrier{l.scalar(op.getMbarrier())};
  l.asLeader([&] {
    fenceCluster(l.b, op.getInCluster());
    if (op.getBytes())
      l.as<MbarrierEmitter>().expectBytes(mbarrier, l.b.i32(op.getBytes()));
    else
      l.as<MbarrierEmitter>().arriveTimes(mbarrier, int(op.getCount()));
  });
}

void lowerAwait(Lowering &l, AwaitOp op) {
  l.as<MbarrierEmitter>().waitForMbarrier({l.scalar(op.getMbarrier())}, l.scalar(op.getParity()));
  fenceCluster(l.b, op.getInCluster());
}

void lowerInBlock(Lowering &l, InBlockOp op) {
  l.define(op, {l.as<ClusterEmitter>().addressInBlock(l.scalar(op.getBuffer()),
                                                      l.scalar(op.getRank()))});
}

} // namespace

bool lowerExplicitOp(Lowering &l, Operation *op) {
  if (auto store = dyn_cast<TmaStoreOp>(op))
    keepCountOfStores(l, store);
  if (rowsOf(op))
    lowerRowCopy(l, op);
  if (rowsOf(op) || isa<KeepOp, RowsOp>(op))
    return true;
  auto mbarrier = [&] { return Address{l.scalar(op->getOperand(0))}; };
  return l.dispatch(
      op, lowerClusterLoad, lowerPart, lowerSharedIndex, lowerAwaitDots, lowerThreadCall,
      lowerWriteMap, lowerInit, lowerArrive, lowerAwait, lowerInBlock,
      [&](MulticastOp all) { l.define(all, l[all.getBuffer()]); },
      [&](InvalidateMbarrierOp) {
        l.asLeader([&] { l.as<MbarrierEmitter>().invalidateMbarrier(mbarrier()); });
      },
      [&](ArriveAfterCopiesOp arrive) {
        l.as<MbarrierEmitter>().arriveAfterCopies(mbarrier(), arrive.getCounts());
      });
}

} // namespace heddle::thread
