#include "compiler/frontend/Passes.h"

namespace heddle::frontend {
#define GEN_PASS_DEF_FUSEPARALLELLOOPS
#include "compiler/frontend/Passes.h.inc"

namespace {

struct Access {
  scf::ParallelOp loop;
  ValueRange indices;
  bool writes;
};
using Accesses = DenseMap<Value, SmallVector<Access>>;

/// A function's arguments and its allocations overlap nothing else.
bool isWhole(Value array) {
  auto argument = dyn_cast<BlockArgument>(array);
  return argument ? isa<func::FuncOp>(argument.getOwner()->getParentOp())
                  : isa<memref::AllocOp, memref::AllocaOp>(array.getDefiningOp());
}

/// Fails if the loop does anything but load from and store to whole arrays.
bool collect(scf::ParallelOp loop, Accesses &accesses) {
  auto visit = [&](Operation *op) {
    auto add = [&](auto access) {
      accesses[access.getMemRef()].push_back({loop, access.getIndices(), isa<memref::StoreOp>(op)});
      return isWhole(access.getMemRef());
    };
    bool known =
        TypeSwitch<Operation *, bool>(op).Case<memref::LoadOp, memref::StoreOp>(add).Default(
            op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() || isMemoryEffectFree(op));
    return known ? WalkResult::advance() : WalkResult::interrupt();
  };
  return !loop.walk(visit).wasInterrupted();
}

/// Whether each iteration keeps to its own slice of the array, the same one in both loops.
bool keepsToSlices(ArrayRef<Access> accesses) {
  scf::ParallelOp any = accesses[0].loop;
  return llvm::all_of(llvm::seq(any.getNumLoops()), [&](unsigned loop) {
    return llvm::any_of(llvm::seq(accesses[0].indices.size()), [&](size_t dim) {
      return llvm::all_of(accesses, [&](Access access) {
        return access.indices[dim] == access.loop.getInductionVars()[loop];
      });
    });
  });
}

// Upstream's fusion does not compare two stores, nor look into calls or vector accesses.
bool canFuse(scf::ParallelOp first, scf::ParallelOp second) {
  Accesses accesses;
  if (first.getNumResults() || second.getNumResults() ||
      !llvm::equal(first->getOperands(), second->getOperands()) || !collect(first, accesses) ||
      !collect(second, accesses))
    return false;
  return llvm::all_of(llvm::make_second_range(accesses), [](ArrayRef<Access> all) {
    return all.front().loop == all.back().loop ||
           llvm::none_of(all, std::mem_fn(&Access::writes)) || keepsToSlices(all);
  });
}

void fuseIn(Block &block) {
  scf::ParallelOp last;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    auto loop = dyn_cast<scf::ParallelOp>(op);
    if (loop && last && canFuse(last, loop)) {
      IRRewriter rewriter(loop);
      rewriter.eraseOp(last.getBody()->getTerminator());
      rewriter.inlineBlockBefore(last.getBody(), &loop.getBody()->front(), loop.getInductionVars());
      rewriter.eraseOp(last);
    }
    if (loop || !(isMemoryEffectFree(&op) || isa<memref::AllocOp>(op)))
      last = loop;
  }
}

struct FuseParallelLoops : impl::FuseParallelLoopsBase<FuseParallelLoops> {
  void runOnOperation() override {
    // To fuse two loops makes neighbours of the loops within them.
    getOperation()->walk<WalkOrder::PreOrder>([](Block *block) { fuseIn(*block); });
  }
};

} // namespace
} // namespace heddle::frontend
