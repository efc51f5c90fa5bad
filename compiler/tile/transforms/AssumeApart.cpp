#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/analysis/WriteOrder.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Rings.h"
#include "compiler/tile/transforms/Variants.h"

namespace heddle::tile {
#define GEN_PASS_DEF_ASSUMEAPART
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

void assumeApart(func::FuncOp kernel, SymbolTable &symbols) {
  HostCode host(kernel);
  WriteOrder order(kernel);
  SmallVector<Guard> guards;
  SmallVector<LoadOp> marked;
  bool gains = false;
  kernel.walk([&](LoadOp load) {
    auto loop = load->getParentOfType<scf::ForOp>();
    bool isWanted = loop && wantsRing(load);
    // A producer starts before all else, but a loop's own schedule only passes that loop's writes.
    bool mayMoveFar = chipOf(kernel).tma && hasDots(kernel);
    if (!mayMoveFar && !(loop && (isWanted || hasDots(loop))))
      return;
    SmallVector<Operation *> writes = order.before(firstNeedOf(load));
    if (llvm::none_of(writes, [&](Operation *op) { return mayMoveFar || loop->isAncestor(op); }))
      return;
    SmallVector<Guard> own;
    for (Operation *write : writes) {
      Value test =
          onlyWrites(write) ? testApart(host, load, cast<AccessInterface>(write)) : Value();
      if (!test)
        return;
      own.push_back(
          {test, write->getLoc(),
           "this store's array may share memory with one that the kernel loads afterwards"});
    }
    llvm::append_range(guards, own);
    marked.push_back(load);
    gains |= isWanted;
  });
  SmallVector<plan::LaunchOp> launches;
  if (!gains || (launches = plan::launchesOf(kernel)).empty())
    return;

  for (LoadOp load : marked)
    setFlag(load, apartAttr);
  func::FuncOp fast = makeVariant(kernel, symbols, "_apart");
  for (LoadOp load : marked)
    load->removeAttr(apartAttr);
  for (plan::LaunchOp launch : launches)
    launchUnderGuards(launch, host, guards, fast);
  setFlag(kernel, plan::fallbackAttr);
  fast.emitRemark("loads run ahead of stores in each launch whose arrays are apart; any other "
                  "takes a general variant");
}

struct AssumeApart : impl::AssumeApartBase<AssumeApart> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto kernel : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (isEnabled(kernel, Feature::ApartArrays) && !kernel->hasAttr(plan::fallbackAttr))
        assumeApart(kernel, symbols);
  }
};

} // namespace
} // namespace heddle::tile
