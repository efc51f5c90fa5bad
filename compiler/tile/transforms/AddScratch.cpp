#include "compiler/layout/SharedAccess.h"
#include "compiler/tile/ir/Explicit.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"

namespace heddle::tile {
#define GEN_PASS_DEF_ADDSCRATCH
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

void addScratch(ImplicitLocOpBuilder &b, ScanOp op) {
  Value first = op.getSources()[0];
  Bits local = op.getLocalBits(), rest = shapeOf(first).field(op.getAxis()) & ~local;
  if (!rest)
    return;
  Layout totals = layoutOf(first).without(local),
         gathered = totals.gathering(compress(rest, ~local));
  for (Value source : SmallVector<Value>(op.getSources())) {
    Layout shared = exchangeLayout(totals, gathered, elementBytes(source));
    auto type = BufferType::get(tileOf(source).clone({totals.all() + 1}), shared);
    op.getScratchMutable().append(AllocOp::create(b, type).getResult());
  }
}

void addScratch(ImplicitLocOpBuilder &b, GatherOp op) {
  op.getSourceMutable().assign(
      storeToBuffer(b, op.getSource(), rowMajorLayout(tileOf(op.getSource()))));
}

void addScratch(ImplicitLocOpBuilder &b, HistogramOp op) {
  Value bins = storeToBuffer(b, makeConstant(b, op.getType(), 0), rowMajorLayout(op.getType()));
  SharedCountOp::create(b, bins, op.getSource(), op.getMask());
  replaceOp(op, {SharedLoadOp::create(b, op.getType(), bins)});
}

/// Only the first copy of each element has the atomic's result, and only that copy stores.
void shareAtomicResult(Value old) {
  if (old.use_empty() || !layoutOf(old).redundantThreads())
    return;
  ImplicitLocOpBuilder b = builderAfter(old);
  Value buffer = storeToBuffer(b, old, rowMajorLayout(tileOf(old)));
  Operation *store = *buffer.user_begin();
  old.replaceAllUsesExcept(SharedLoadOp::create(b, old.getType(), buffer), store);
}

struct AddScratch : impl::AddScratchBase<AddScratch> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      ImplicitLocOpBuilder b(op->getLoc(), op);
      auto indexed = dyn_cast<SharedIndexOp>(op);
      if (isa<AtomicOp>(op) || (indexed && indexed.getKind() != AtomicKind::Load))
        return shareAtomicResult(op->getResult(0));
      TypeSwitch<Operation *>(op).Case<ScanOp, GatherOp, HistogramOp>(
          [&](auto each) { addScratch(b, each); });
    });
  }
};

} // namespace
} // namespace heddle::tile
