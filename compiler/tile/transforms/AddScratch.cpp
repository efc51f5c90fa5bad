#include "compiler/layout/SharedAccess.h"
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
  Value zeros = arith::ConstantOp::create(b, b.getZeroAttr(op.getType()));
  Value bins = storeToBuffer(b, zeros, rowMajorLayout(op.getType()));
  SharedCountOp::create(b, bins, op.getSource(), op.getMask());
  op.replaceAllUsesWith(SharedLoadOp::create(b, op.getType(), bins).getResult());
  op.erase();
}

/// Only the first copy of each element has the atomic's result, and only that copy stores.
void addScratch(ImplicitLocOpBuilder &b, AtomicOp op) {
  if (op.use_empty() || !layoutOf(op).redundantThreads())
    return;
  b.setInsertionPointAfter(op);
  Value buffer = storeToBuffer(b, op, rowMajorLayout(op.getType()));
  Operation *store = *buffer.user_begin();
  op.getResult().replaceAllUsesExcept(SharedLoadOp::create(b, op.getType(), buffer), store);
}

struct AddScratch : impl::AddScratchBase<AddScratch> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      ImplicitLocOpBuilder b(op->getLoc(), op);
      TypeSwitch<Operation *>(op).Case<ScanOp, GatherOp, HistogramOp, AtomicOp>(
          [&](auto needy) { addScratch(b, needy); });
    });
  }
};

} // namespace
} // namespace heddle::tile
