// Parts of buffers, mbarriers, waits and picked rows, where an author has put them.
#include "compiler/thread/LowerExplicit.h"

#include "compiler/thread/BoxCopies.h"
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
  llvm::MapVector<Type, Registers> sums;
  Registers factors;
  auto maySum = [](Value tile) {
    return elementBytes(tile) == 4 || getElementTypeOrSelf(tile).isF16();
  };
  for (Value tile : op.getTiles())
    if (maySum(tile))
      sums[registerType(tile.getType())].append(l[tile]);
    else
      factors.append(l.b.pack(l[tile]));
  if (sums.empty())
    sums[l.b.getF32Type()] = {};
  for (Registers &values : llvm::make_second_range(sums))
    values = l.as<WarpgroupMmaEmitter>().waitForMmas(l.b, values, factors, int(op.getPending()));
  for (auto [tile, result] :
       llvm::reverse(llvm::to_vector(llvm::zip(op.getTiles(), op.getResults())))) {
    if (!maySum(tile)) {
      l.define(result, l[tile]);
      continue;
    }
    Registers &ready = sums[registerType(tile.getType())];
    l.define(result, Registers(ArrayRef(ready).take_back(l[tile].size())));
    ready.pop_back_n(l[tile].size());
  }
}

void lowerWriteMap(Lowering &l, WriteMapOp op) {
  ThreadBuilder &b = l.b;
  auto array = llvm::map_to_vector(op.getArray(), [&](Value value) { return l.scalar(value); });
  // The leader is in this warp, and only the leader starts copies.
  b.when(b.compare(arith::CmpIPredicate::ult, l.warpUniformThreadId(), l.chip.warpSize), [&] {
    l.as<TmaEmitter>().writeMap(b, op, l.scalar(op.getSlot()), l.scalar(op.getDraft()), array);
  });
}

void lowerClusterLoad(Lowering &l, ClusterLoadOp op) {
  ThreadBuilder &b = l.b;
  BitList steps(op.getSteps());
  auto placeOf = [&](Bits element) { return combine(steps, element); };
  Value own = b.createOrFold<arith::XOrIOp>(
      l.scalar(op.getFirst()), b.apply(llvm::map_to_vector(layoutOf(op).threadBases(), placeOf)));
  Type type = registerType(op.getType());
  l.define(op, [&](Bits element) {
    Value place = b.createOrFold<arith::XOrIOp>(own, b.i32(placeOf(element)));
    Value address = l.as<ClusterEmitter>().addressInBlock(
        b, pointerToElement(l, op.getBuffer(), place),
        arith::DivUIOp::create(b, place, b.i32(maxTileElements)));
    return b.unpack(l.as<ClusterEmitter>().loadFromCluster(b, address, b.wordType(type, 1)),
                    type)[0];
  });
}

/// A lane of each warp copies that warp's rows.
void lowerRowCopy(Lowering &l, Operation *op) {
  ThreadBuilder &b = l.b;
  const Layout &layout = layoutOf(rowsOf(op).getIndices());
  if (layout.mask(Layout::Lane) || layout.mask(Layout::Warp) % gatheredRows) {
    l.refuse(op) << "needs four neighbouring indices together, in every lane of a warp";
    return;
  }
  Bits copies = layout.redundantThreads() & -l.chip.warpSize;
  Value isFirst = b.compare(arith::CmpIPredicate::eq, b.mask(l.warpUniformThreadId(), copies), 0);
  b.when(isFirst, [&] {
    b.when(l.as<RoleEmitter>().electLane(b), [&] {
      if (auto store = dyn_cast<TmaStoreOp>(op))
        return l.as<TmaEmitter>().startTmaStores(
            b, boxesOf(l, store.getBuffer(), store.getWindow(), store.getEviction()),
            AtomicKind::Store);
      auto load = cast<TmaLoadOp>(op);
      for (const BoxCopy &box : boxesOf(l, load.getBuffer(), load.getWindow(), load.getEviction()))
        l.as<TmaEmitter>().startTmaLoad(b, box, {l.scalar(load.getChannel())},
                                        /*multicast=*/false);
    });
  });
}

/// Each thread counts its own groups of stores. So where several warps scatter, those that have no
/// part in a store close an empty group, and a wait leaves the same stores running in all.
void keepCountOfStores(Lowering &l, TmaStoreOp op) {
  auto isPlain = [](TmaStoreOp store) { return WalkResult(success(!rowsOf(store))); };
  if (!op->getParentOfType<func::FuncOp>().walk(isPlain).wasInterrupted())
    return;
  ThreadBuilder &b = l.b;
  Bits idle = rowsOf(op) ? layoutOf(rowsOf(op).getIndices()).redundantThreads() : ~Bits(0);
  Value warp = b.mask(l.warpUniformThreadId(), idle & -l.chip.warpSize);
  b.when(b.compare(arith::CmpIPredicate::ne, warp, 0),
         [&] { l.as<TmaEmitter>().startTmaStores(b, {}, AtomicKind::Store); });
}

} // namespace

bool lowerExplicitOp(Lowering &l, Operation *op) {
  ThreadBuilder &b = l.b;
  auto mbarrier = [&] { return Address{l.scalar(op->getOperand(0))}; };
  auto fenceIf = [&](bool inCluster) {
    if (inCluster)
      LLVM::FenceOp::create(b, LLVM::AtomicOrdering::acq_rel, "cluster");
  };
  if (auto store = dyn_cast<TmaStoreOp>(op))
    keepCountOfStores(l, store);
  if (rowsOf(op)) {
    lowerRowCopy(l, op);
    return true;
  }
  bool isKnown = true;
  TypeSwitch<Operation *>(op)
      .Case<KeepOp, RowsOp>([](auto) {})
      .Case([&](MulticastOp all) { l.define(all, l[all.getBuffer()]); })
      .Case([&](InBlockOp one) {
        l.define(one, {l.as<ClusterEmitter>().addressInBlock(b, l.scalar(one.getBuffer()),
                                                             l.scalar(one.getRank()))});
      })
      .Case([&](ClusterLoadOp load) { lowerClusterLoad(l, load); })
      .Case([&](PartOp part) { lowerPart(l, part); })
      .Case([&](SharedIndexOp index) { lowerSharedIndex(l, index); })
      .Case([&](AwaitDotsOp wait) { lowerAwaitDots(l, wait); })
      .Case([&](ThreadCallOp call) { lowerThreadCall(l, call); })
      .Case([&](WriteMapOp write) { lowerWriteMap(l, write); })
      .Case([&](InitMbarrierOp init) {
        l.asLeader([&] {
          l.as<MbarrierEmitter>().initMbarrier(b, mbarrier(), int(init.getArrivals()));
          if (l.chip.tma)
            l.as<TmaEmitter>().fenceAsync(b);
        });
      })
      .Case([&](InvalidateMbarrierOp) {
        l.asLeader([&] { l.as<MbarrierEmitter>().invalidateMbarrier(b, mbarrier()); });
      })
      .Case([&](ArriveOp arrive) {
        l.asLeader([&] {
          fenceIf(arrive.getInCluster());
          if (arrive.getBytes())
            l.as<MbarrierEmitter>().expectBytes(b, mbarrier(), b.i32(arrive.getBytes()));
          else
            l.as<MbarrierEmitter>().arriveTimes(b, mbarrier(), int(arrive.getCount()));
        });
      })
      .Case([&](ArriveAfterCopiesOp arrive) {
        l.as<MbarrierEmitter>().arriveAfterCopies(b, mbarrier(), arrive.getCounts());
      })
      .Case([&](AwaitOp wait) {
        l.as<MbarrierEmitter>().waitForMbarrier(b, mbarrier(), l.scalar(wait.getParity()));
        fenceIf(wait.getInCluster());
      })
      .Default([&](Operation *) { isKnown = lowerRoleOp(l, op); });
  return isKnown;
}

} // namespace heddle::thread
