#include "compiler/tile/explicit/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"

namespace heddle::tile {
#define GEN_PASS_DEF_PLANROLES
#include "compiler/tile/explicit/Passes.h.inc"

namespace {

constexpr int granule = 8, mostRegisters = 256;
/// Of 16 barriers, one is that of all warps, and one that of the kernel's own.
constexpr int maxRoles = 14;

int warpsIn(ForkOp fork) {
  return llvm::sum_of(llvm::map_range(fork.getOps<RoleOp>(), numWarpsOf), 0);
}

/// Each role then starts at a multiple of its size, so none straddles two groups.
void sortAndFill(ForkOp fork, int extraWarps) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(fork.getLoc(), fork.getBody());
  for (Bits warps : splitBits(extraWarps - warpsIn(fork))) {
    auto idle = RoleOp::create(b, ValueRange(), b.getI32IntegerAttr(idleRegisters));
    idle->setAttr(numWarpsAttr, b.getI32IntegerAttr(int(warps)));
    idle.getRegion().emplaceBlock();
  }
  auto roles = llvm::to_vector(fork.getOps<RoleOp>());
  std::ranges::stable_sort(roles, std::greater(), numWarpsOf);
  for (RoleOp role : roles)
    role->moveBefore(fork.getBody(), fork.getBody()->end());
}

/// Gives the roles of each warpgroup the most registers that any of them asks for. Returns the sum,
/// over the roles' warps, of a thread's registers.
int levelGroups(ForkOp fork) {
  SmallVector<RoleOp> group;
  int warps = 0, most = idleRegisters, total = 0;
  for (RoleOp role : fork.getOps<RoleOp>()) {
    group.push_back(role);
    warps += numWarpsOf(role);
    most = std::clamp<int>(int(llvm::alignTo(role.getRegisters().value_or(0), granule)), most,
                           mostRegisters);
    if (warps % groupWarps)
      continue;
    for (RoleOp member : std::exchange(group, {}))
      member.setRegisters(most);
    total += std::exchange(warps, 0) * std::exchange(most, idleRegisters);
  }
  assert(group.empty() && "the roles were filled up to whole warpgroups");
  return total;
}

/// The kernel's own warps get what the roles leave of the registers that all are `launched` with.
LogicalResult dealRegisters(WorkersOp workers, ArrayRef<ForkOp> forks, int extraWarps,
                            int launched) {
  int ownWarps = numWarpsOf(workers);
  auto rest = [&](int taken) {
    int left = (launched * (ownWarps + extraWarps) - taken) / ownWarps;
    return std::min(mostRegisters, left / granule * granule);
  };
  workers.setRegisters(rest(idleRegisters * extraWarps));
  for (ForkOp fork : forks) {
    int own = rest(levelGroups(fork));
    if (own < idleRegisters)
      return fork.emitError("the partitions ask for more registers than the block has: ")
             << launched << " for each thread, on average";
    fork.setRegisters(own);
    fork.emitRemark("the default partition has ") << own << " registers for each thread";
  }
  return success();
}

LogicalResult planRoles(func::FuncOp kernel, ArrayRef<ForkOp> forks, int maxRegisters) {
  const Chip &chip = chipOf(kernel);
  int ownWarps = numWarpsOf(kernel), extraWarps = groupWarps;
  for (ForkOp fork : forks)
    extraWarps = std::max(extraWarps, int(llvm::alignTo(warpsIn(fork), groupWarps)));
  int threads = (ownWarps + extraWarps) * chip.warpSize;
  if (ownWarps % groupWarps || threads > chip.maxThreads)
    return emitError(forks[0]->getLoc(), "a kernel with partitions needs a multiple of 4 warps "
                                         "of its own, and at most ")
           << chip.maxThreads / chip.warpSize << " in all";
  for (ForkOp fork : forks) {
    sortAndFill(fork, extraWarps);
    if (llvm::count_if(fork.getOps<RoleOp>(), [](RoleOp r) { return numWarpsOf(r) > 1; }) >
        maxRoles)
      return fork.emitError("there are not enough barriers for so many partitions");
  }
  ImplicitLocOpBuilder b = builderAtTop(kernel);
  kernel->setAttr(extraWarpsAttr, b.getI32IntegerAttr(extraWarps));
  auto word = RankedTensorType::get({1}, b.getI32Type());
  Value order = AllocOp::create(b, BufferType::get(word, rowMajorLayout(word)));
  auto workers = WorkersOp::create(b, order, nullptr);
  b.setInsertionPoint(kernel.front().getTerminator());
  DismissOp::create(b, order);

  bool allAsk = !anyOp(kernel, [](RoleOp role) { return !role.getRegisters(); });
  if (!allAsk || !chip.tma || hasCall(kernel)) {
    kernel.walk([](RoleOp role) { role.removeRegistersAttr(); });
    return success();
  }
  int limit = maxRegisters ? maxRegisters : mostRegisters - 1;
  int launched = std::min(chip.registers / threads, limit) / granule * granule;
  kernel->setAttr(registersAttr, b.getI32IntegerAttr(launched));
  return dealRegisters(workers, forks, extraWarps, launched);
}

struct PlanRoles : impl::PlanRolesBase<PlanRoles> {
  using Base::Base;
  void runOnOperation() override {
    SmallVector<ForkOp> forks = collectOps<ForkOp>(getOperation());
    if (!forks.empty() && failed(planRoles(getOperation(), forks, maxRegisters)))
      signalPassFailure();
  }
};

} // namespace
} // namespace heddle::tile
