// Warps with roles that an author has given them.
//
// The extra warps leave the kernel's code at its top, for a loop of their own. The leader writes
// the number of each fork to a word, and then all warps pass a barrier:
//
//     the kernel's warps              the extra warps
//     order = 0; barrier              do { barrier
//     ...; barrier                         if (order == 0) { each runs its role; barrier }
//     order = -1; barrier             } while (order != -1)
//
// A cluster's barrier takes every warp, so it is an order too.
#include "compiler/thread/Lowering.h"

namespace heddle::thread {

using namespace tile;
using arith::CmpIPredicate;

namespace {

/// Barriers 0 and 1 are those of all threads and of the kernel's own warps.
constexpr int firstRoleBarrier = 2, dismissal = -1, clusterBarrier = -2;

class Roles {
public:
  explicit Roles(Lowering &lowering)
      : l(lowering), b(lowering.b), kernel(lowering.source), forks(collectOps<ForkOp>(kernel)) {
    if (auto all = kernel.getOps<WorkersOp>(); !all.empty())
      workers = *all.begin();
  }

  bool arePlanned() { return workers && kernel->hasAttr(extraWarpsAttr); }

  /// Leaves the builder on the side of the kernel's own warps.
  void split() {
    Value first = l.warpUniformThreadId();
    auto branch = scf::IfOp::create(b, b.compare(CmpIPredicate::uge, first, threadsOf(kernel)),
                                    /*withElseRegion=*/true);
    l.role = Lowering::Team;
    auto launched = kernel->getAttrOfType<IntegerAttr>(registersAttr);
    b.setInsertionPoint(branch.thenYield());
    if (launched)
      resize(launched.getInt(), idleRegisters);
    scf::WhileOp::create(
        b, TypeRange(), ValueRange(), [&](OpBuilder &, Location, ValueRange) { serve(first); },
        [&](OpBuilder &, Location, ValueRange) { scf::YieldOp::create(b); });
    b.setInsertionPoint(branch.elseYield());
    if (launched)
      resize(launched.getInt(), workers.getRegisters());
  }

  void start(ForkOp fork) {
    order(llvm::find(forks, fork) - forks.begin());
    resize(workers.getRegisters(), fork.getRegisters());
  }

  void finish(RejoinOp rejoin) {
    barrierForAll();
    for (ForkOp fork : forks)
      if (rejoinOf(fork) == rejoin)
        resize(fork.getRegisters(), workers.getRegisters());
  }

  void order(int64_t number) {
    l.asLeader([&] { LLVM::StoreOp::create(b, b.i32(number), l.scalar(workers.getOrder())); });
    barrierForAll();
  }

  void lowerClusterBarrier(ClusterBarrierOp op) {
    if (forkAround(op))
      return l.refuse(
          op, "is needed here, since a partition has made ready what another block reaches; "
              "allocate and initialise that before warp_specialize");
    order(clusterBarrier);
    l.as<ClusterEmitter>().clusterBarrier();
  }

private:
  int threadsOf(Operation *op) const { return numWarpsOf(op) * l.chip.warpSize; }

  void barrierForAll() {
    int64_t extra = kernel->getAttrOfType<IntegerAttr>(extraWarpsAttr).getInt();
    l.as<RoleEmitter>().namedBarrier(b.i32(0), threadsOf(kernel) + int(extra) * l.chip.warpSize,
                                     /*waits=*/true);
  }

  void resize(std::optional<int64_t> from, std::optional<int64_t> to) {
    if (from && to && from != to)
      l.as<RoleEmitter>().setRegisters(int(*to), /*grows=*/to > from);
  }

  void serve(Value first) {
    barrierForAll();
    Value number = b.loadI32(l.scalar(workers.getOrder()));
    // The assembler keeps a role's scalars in uniform registers only if it sees a uniform branch.
    number = l.shuffle(Shuffle::Index, number, b.i32(0));
    for (auto [index, fork] : llvm::enumerate(forks))
      b.when(b.equals(number, int64_t(index)), [&] { dispatch(fork, first); });
    if (kernel->hasAttr(clusterAttr))
      b.when(b.equals(number, clusterBarrier), [&] { l.as<ClusterEmitter>().clusterBarrier(); });
    scf::ConditionOp::create(b, b.compare(CmpIPredicate::ne, number, dismissal), ValueRange());
  }

  /// A warpgroup changes its registers by one instruction, and needs a barrier between two changes.
  void dispatch(ForkOp fork, Value first) {
    auto among = [&](int begin, int end) {
      return b.compare(CmpIPredicate::ult, b.add(first, -begin), end - begin);
    };
    SmallVector<RoleOp> group;
    int begin = threadsOf(kernel), end = begin, barrier = firstRoleBarrier;
    for (RoleOp last : fork.getOps<RoleOp>()) {
      group.push_back(last);
      end += threadsOf(last);
      if (end % (groupWarps * l.chip.warpSize))
        continue;
      b.when(among(begin, end), [&] {
        resize(idleRegisters, last.getRegisters());
        for (RoleOp role : std::exchange(group, {})) {
          b.when(among(begin, begin + threadsOf(role)), [&] { play(role, begin, barrier++); });
          begin += threadsOf(role);
        }
        barrierForAll();
        resize(last.getRegisters(), idleRegisters);
      });
    }
  }

  void play(RoleOp role, int begin, int barrier) {
    if (OpenTensorMemoryOp open = openingOf(kernel))
      lowerSharedAccess(l, open.getWord().getDefiningOp());
    for (auto [argument, capture] : llvm::zip(role.getBody()->getArguments(), role.getCaptures())) {
      Operation *source = capture.getDefiningOp();
      if (source ? !isa<AllocOp>(source) : capture.getParentBlock() != &kernel.front())
        return l.refuse(role, "can capture only the kernel's parameters and allocations");
      if (source && !lowerTensorMemoryOp(l, source))
        lowerSharedAccess(l, source);
      l.define(argument, l[capture]);
    }
    l.asTeam(b.add(b.threadId(), -begin), numWarpsOf(role), barrier,
             [&] { l.lowerOps(*role.getBody()); });
  }

  Lowering &l;
  ThreadBuilder &b;
  func::FuncOp kernel;
  SmallVector<ForkOp> forks;
  WorkersOp workers;
};

} // namespace

bool lowerRoleOp(Lowering &l, Operation *op) {
  if (isa<ClusterBarrierOp>(op) ? func::FuncOp(l.source).getOps<WorkersOp>().empty()
                                : !isa<WorkersOp, ForkOp, RejoinOp, DismissOp>(op))
    return false;
  Roles roles(l);
  if (!roles.arePlanned() || (l.role == Lowering::Everyone) != isa<WorkersOp>(op))
    l.refuse(op, "needs extra warps, and one `tile.workers` before it");
  else if (isa<WorkersOp>(op))
    roles.split();
  else if (auto fork = dyn_cast<ForkOp>(op))
    roles.start(fork);
  else if (auto rejoin = dyn_cast<RejoinOp>(op))
    roles.finish(rejoin);
  else if (auto barrier = dyn_cast<ClusterBarrierOp>(op))
    roles.lowerClusterBarrier(barrier);
  else
    roles.order(dismissal);
  return true;
}

} // namespace heddle::thread
