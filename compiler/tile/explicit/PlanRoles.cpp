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

/// A call keeps registers from changing hands.
bool hasCall(func::FuncOp kernel) {
  auto calls = [](Operation *op) {
    auto assertion = dyn_cast<AssertOp>(op);
    return WalkResult(failure(isa<PrintOp>(op) || (assertion && assertion.getMessage())));
  };
  return kernel.walk(calls).wasInterrupted();
}

class Planner {
public:
  Planner(func::FuncOp kernel, ArrayRef<ForkOp> forks)
      : kernel(kernel), forks(forks), b(kernel.getLoc(), &kernel.front().front()),
        chip(chipOf(kernel)), ownWarps(numWarpsOf(kernel)) {}

  LogicalResult run(int maxRegisters) {
    for (ForkOp fork : forks)
      extraWarps = std::max(extraWarps, int(llvm::alignTo(warpsIn(fork), groupWarps)));
    if (ownWarps % groupWarps || (ownWarps + extraWarps) * chip.warpSize > chip.maxThreads)
      return emitError(forks[0]->getLoc(), "a kernel with partitions needs a multiple of 4 warps "
                                           "of its own, and at most ")
             << chip.maxThreads / chip.warpSize << " in all";
    for (ForkOp fork : forks) {
      sortAndFill(fork, extraWarps);
      if (llvm::count_if(fork.getOps<RoleOp>(), [](RoleOp r) { return numWarpsOf(r) > 1; }) >
          maxRoles)
        return fork.emitError("there are not enough barriers for so many partitions");
    }
    kernel->setAttr(extraWarpsAttr, b.getI32IntegerAttr(extraWarps));
    auto word = RankedTensorType::get({1}, b.getI32Type());
    Value order = AllocOp::create(b, BufferType::get(word, rowMajorLayout(word)));
    auto workers = WorkersOp::create(b, order, nullptr);
    b.setInsertionPoint(kernel.front().getTerminator());
    DismissOp::create(b, order);

    bool allAsk =
        !kernel.walk([](RoleOp role) { return WalkResult(success(bool(role.getRegisters()))); })
             .wasInterrupted();
    if (allAsk && chip.tma && !hasCall(kernel))
      return dealRegisters(workers, maxRegisters);
    kernel.walk([](RoleOp role) { role.removeRegistersAttr(); });
    return success();
  }

private:
  LogicalResult dealRegisters(WorkersOp workers, int maxRegisters) {
    int launched = std::min(chip.registers / chip.warpSize / (ownWarps + extraWarps),
                            maxRegisters ? maxRegisters : mostRegisters - 1) /
                   granule * granule;
    kernel->setAttr(registersAttr, b.getI32IntegerAttr(launched));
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

  /// Returns the sum, over the roles' warps, of a thread's registers.
  static int levelGroups(ForkOp fork) {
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
    return total;
  }

  func::FuncOp kernel;
  ArrayRef<ForkOp> forks;
  ImplicitLocOpBuilder b;
  const Chip &chip;
  int ownWarps, extraWarps = groupWarps;
};

struct PlanRoles : impl::PlanRolesBase<PlanRoles> {
  using Base::Base;
  void runOnOperation() override {
    SmallVector<ForkOp> forks;
    getOperation().walk([&](ForkOp fork) { forks.push_back(fork); });
    if (!forks.empty() && failed(Planner(getOperation(), forks).run(maxRegisters)))
      signalPassFailure();
  }
};

} // namespace
} // namespace heddle::tile
