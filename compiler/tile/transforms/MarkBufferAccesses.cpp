#include "compiler/tile/analysis/Reach.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Variants.h"

namespace heddle::tile {
#define GEN_PASS_DEF_MARKBUFFERACCESSES
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

void markBufferAccesses(func::FuncOp kernel, SymbolTable &symbols) {
  HostCode host(kernel);
  AlignmentAnalysis alignment(kernel);
  SmallVector<Value> conditions;
  // The marks that hold only under those conditions.
  SmallVector<std::pair<BlockOp, StringRef>> guarded;
  auto add = [&](BlockOp block, StringRef name, Attribute value, const Scalars &scalars) {
    block->setAttr(name, value);
    llvm::append_range(conditions, scalars.conditions());
    if (!scalars.conditions().empty())
      guarded.emplace_back(block, name);
  };
  kernel.walk([&](BlockOp block) {
    Scalars scalars(host);
    // Inside a map, each thread has a base of its own.
    if (block->getParentOfType<MapOp>() || llvm::all_of(block->getUsers(), llvm::IsaPred<AtomicOp>))
      return;
    if (!requireBufferAccess(block, alignment, scalars)) {
      block.emitRemark("this access takes 64-bit addresses: its offsets have no known range");
      return;
    }
    add(block, bufferAccessAttr, Builder(block).getUnitAttr(), scalars);
    // By itself, a bound is not worth a variant.
    Scalars sizing(host);
    if (std::optional<unsigned> bound = requireSizingBound(block, alignment, sizing);
        bound && (sizing.conditions().empty() || !scalars.conditions().empty()))
      add(block, sizingBoundAttr, Builder(block).getI32IntegerAttr(int32_t(*bound)), sizing);
  });
  if (guarded.empty())
    return;

  SmallVector<plan::LaunchOp> launches = plan::launchesOf(kernel);
  auto tests = llvm::map_to_vector(
      launches, [&](plan::LaunchOp launch) { return holdAt(launch, host, conditions); });
  if (!tests.empty() && llvm::all_of(tests, [](Value test) { return matchPattern(test, m_One()); }))
    return;
  if (!llvm::all_of(tests, isAllZeroBits)) {
    func::FuncOp fast = makeVariant(kernel, symbols, "_near");
    for (auto [launch, test] : llvm::zip(launches, tests))
      launchInstead(launch, test, fast);
    setFlag(kernel, plan::fallbackAttr);
    fast.emitRemark("32-bit offsets serve each launch whose strides are not negative, whose tiles "
                    "span less than 2 GiB and whose offsets do not wrap; any other takes a general "
                    "variant");
  }
  for (auto [block, name] : guarded)
    block->removeAttr(name);
}

struct MarkBufferAccesses : impl::MarkBufferAccessesBase<MarkBufferAccesses> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto kernel : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (chipOf(kernel).hasBufferAccesses && isEnabled(kernel, Feature::BufferAccesses))
        markBufferAccesses(kernel, symbols);
  }
};

} // namespace
} // namespace heddle::tile
