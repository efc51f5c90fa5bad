#include "compiler/tile/analysis/LaunchRanges.h"
#include "compiler/tile/analysis/Ties.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Variants.h"

namespace heddle::tile {
#define GEN_PASS_DEF_GUARDSIGNS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// Each division, with the condition in host code under which its dividend is not negative.
using Divisions = llvm::MapVector<Operation *, Value>;

void mark(const Divisions &divisions) {
  for (Operation *op : llvm::make_first_range(divisions))
    setFlag(op, naturalDividendAttr);
}

/// Keeps the divisions from which a better access would be computed.
void keepUseful(Divisions &divisions, func::FuncOp kernel) {
  AlignmentAnalysis without(kernel);
  mark(divisions);
  AlignmentAnalysis with(kernel);
  for (Operation *op : llvm::make_first_range(divisions))
    op->removeAttr(naturalDividendAttr);

  Worklist better;
  auto follow = [&](Value value) {
    if (value && with.of(value) != without.of(value))
      better.insert(value);
  };
  kernel.walk([&](AccessInterface access) {
    auto repeats = [&](const AlignmentAnalysis &alignment) {
      return llvm::map_to_vector(alignment.of(access.getAddress()).dims,
                                 [](Alignment::Dim dim) { return dim.constancy; });
    };
    if (with.runOf(access) != without.runOf(access) ||
        (isa<LoadOp>(access) && repeats(with) != repeats(without))) {
      follow(access.getAddress());
      follow(access.getMask());
    }
  });
  while (Value value = better.next())
    if (std::optional<Tie> tie = tieOf(value))
      llvm::for_each(tie->sourceValues(), follow);
    else if (Operation *op = value.getDefiningOp())
      llvm::for_each(op->getOperands(), follow);
  divisions.remove_if([&](auto &entry) { return !better.contains(entry.first->getResult(0)); });
}

/// The fallback has the features switched off that would give it variants of its own.
func::FuncOp makeLastResort(func::FuncOp kernel, SymbolTable &symbols) {
  Builder b(kernel);
  func::FuncOp general = makeFallback(kernel, symbols, "_signed");
  SmallVector<Attribute> disabled;
  for (Feature feature : {Feature::Tma, Feature::BufferAccesses})
    disabled.push_back(b.getStringAttr(stringifyFeature(feature)));
  if (auto others = kernel->getParentOp()->getAttrOfType<ArrayAttr>(disabledAttr))
    llvm::append_range(disabled, others);
  general->setAttr(disabledAttr, b.getArrayAttr(disabled));
  return general;
}

void guardSigns(func::FuncOp kernel, SymbolTable &symbols, bool defers) {
  auto candidates = llvm::filter_to_vector(collectOps<Operation *>(kernel), [](Operation *op) {
    return isa<arith::DivSIOp, arith::RemSIOp>(op) && tileOf(op->getResult(0));
  });
  if (candidates.empty())
    return;
  HostCode host(kernel);
  AlignmentAnalysis alignment(kernel);
  LaunchRanges ranges(host, alignment);
  Divisions proved, divisions;
  for (Operation *op : candidates)
    if (std::optional<LaunchRanges::Range> range = ranges.of(op->getOperand(0)))
      (matchPattern(range->holds, m_One()) ? proved : divisions)[op] = range->holds;
  // What needs no test serves every variant.
  mark(proved);
  if (!divisions.empty())
    keepUseful(divisions, kernel);
  SmallVector<plan::LaunchOp> launches;
  if (divisions.empty() || (launches = plan::launchesOf(kernel)).empty())
    return;

  auto conditions = llvm::to_vector(llvm::make_second_range(divisions));
  auto tests = llvm::map_to_vector(
      launches, [&](plan::LaunchOp launch) { return holdAt(launch, host, conditions); });
  if (llvm::all_of(tests, isAllZeroBits))
    return;
  if (!llvm::all_of(tests, [](Value test) { return matchPattern(test, m_One()); })) {
    func::FuncOp general = makeLastResort(kernel, symbols);
    for (auto [launch, test] : llvm::zip(launches, tests)) {
      launch.setKernel(general.getName());
      launchInstead(launch, test, kernel);
      if (defers)
        setFlag(launch, plan::deferredAttr);
    }
    if (defers)
      symbols.erase(general);
    for (Operation *op : llvm::make_first_range(divisions))
      op->emitRemark("vectors serve each launch in which this dividend cannot be negative; any "
                     "other takes a general variant");
  }
  mark(divisions);
}

struct GuardSigns : impl::GuardSignsBase<GuardSigns> {
  using Base::Base;

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto kernel : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (kernel->hasAttr(kernelAttr))
        guardSigns(kernel, symbols, defers);
  }
};

} // namespace
} // namespace heddle::tile
