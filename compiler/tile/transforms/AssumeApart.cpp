#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/analysis/WriteOrder.h"
#include "compiler/tile/ir/Kernel.h"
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
    SmallVector<Value> tests;
    for (Operation *write : writes)
      if (!onlyWrites(write) ||
          !tests.emplace_back(testApart(host, load, cast<AccessInterface>(write))))
        return;
    for (auto [write, test] : llvm::zip(writes, tests))
      guards.push_back(
          {test, write->getLoc(),
           "this store's array may share memory with one that the kernel loads afterwards"});
    marked.push_back(load);
    gains |= isWanted;
  });
  SmallVector<plan::LaunchOp> launches;
  if (!gains || (launches = plan::launchesOf(kernel)).empty())
    return;

  for (LoadOp load : marked)
    load->setAttr(apartAttr, UnitAttr::get(kernel.getContext()));
  func::FuncOp fast = kernel.clone();
  for (LoadOp load : marked)
    load->removeAttr(apartAttr);
  fast.setName((kernel.getName() + "_apart").str());
  symbols.insert(fast, kernel->getIterator());
  for (plan::LaunchOp launch : launches)
    launchUnderGuards(launch, host, guards, fast);
  kernel->setAttr(plan::fallbackAttr, UnitAttr::get(kernel.getContext()));
  fast.emitRemark(
      "loads run ahead of stores in each launch whose arrays are apart; any other takes "
      "a general variant");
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
