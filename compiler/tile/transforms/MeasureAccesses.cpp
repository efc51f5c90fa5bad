#include "compiler/tile/analysis/Alignment.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_MEASUREACCESSES
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

RunAttr measure(AccessInterface access, const AlignmentAnalysis &analysis) {
  Alignment address = analysis.of(access.getAddress());
  int64_t bytes = elementBytes(access.getTile());
  auto lengthAlong = [&](unsigned dim) {
    return address.step == bytes ? address.dims[dim].contiguity : 1;
  };
  unsigned dim = address.dims.size() - 1;
  for (unsigned other : llvm::reverse(llvm::seq(dim)))
    if (lengthAlong(other) > lengthAlong(dim))
      dim = other;

  int64_t vector = std::min<int64_t>(lengthAlong(dim), chipOf(access).vectorBytes / bytes);
  vector = std::min(vector, address.dims[dim].divisibility / bytes);
  if (isa<BlockType>(access.getAddress().getType()))
    vector = std::min(vector, address.dims[dim].constancy);
  if (Value mask = access.getMask())
    vector = std::min(vector, analysis.of(mask).dims[dim].constancy);
  if (auto atomic = dyn_cast<AtomicOp>(*access)) {
    bool addsFloats = atomic.getKind() == AtomicKind::Add && bytes <= 4 &&
                      isa<FloatType>(getElementTypeOrSelf(atomic)) &&
                      isEnabled(atomic, Feature::VectorAtomics);
    vector = std::min(vector, addsFloats ? chipOf(access).vectorAtomicBytes / bytes : 1);
  }
  return RunAttr::get(access.getContext(), dim, lengthAlong(dim), std::max<int64_t>(vector, 1));
}

void assertDividendNotNegative(Operation *division) {
  ImplicitLocOpBuilder b(division->getLoc(), division);
  Value value = division->getOperand(0);
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(value.getType()));
  AssertOp::create(b, arith::CmpIOp::create(b, arith::CmpIPredicate::sge, value, zero),
                   /*message=*/nullptr);
}

struct MeasureAccesses : impl::MeasureAccessesBase<MeasureAccesses> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    AlignmentAnalysis proved(function), trusting(function, /*trustSigns=*/true);
    bool trusted = false;
    function.walk([&](AccessInterface access) {
      RunAttr run = measure(access, trusting);
      trusted |= run.getVector() > 1 && run != measure(access, proved);
      access->setAttr("run", run);
    });
    if (trusted)
      llvm::for_each(trusting.trustedDivisions(), assertDividendNotNegative);
    function.walk([](AssumeOp assume) {
      assume.replaceAllUsesWith(assume.getSource());
      assume.erase();
    });
  }
};

} // namespace
} // namespace heddle::tile
