// Ops that make tiles or only rename their registers.
#include "compiler/thread/Lowering.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

namespace heddle::thread {

using namespace tile;

static void lowerConstant(Lowering &l, arith::ConstantOp op) {
  auto elements = dyn_cast<DenseElementsAttr>(op.getValue());
  if (!elements)
    return l.define(op, {l.b.constant(op.getValue())});
  const Layout &layout = layoutOf(op);
  Bits varying = elements.isSplat() ? 0 : unite(layout.threadBases());
  l.define(op, [&](Bits element) {
    return l.b.selectByThread(layout, varying, [&](Bits own) {
      return l.b.constant(cast<TypedAttr>(elements.getValues<Attribute>()[element | own]));
    });
  });
}

static void lowerAssert(Lowering &l, AssertOp op) {
  Value holds;
  for (Value condition : l[op.getCondition()])
    holds = l.b.both(holds, condition);
  if (op.getMessage())
    cf::AssertOp::create(l.b, holds, op.getMessageAttr());
  else
    l.b.when(l.b.negate(holds), [&] { LLVM::Trap::create(l.b); });
}

static void lowerNumPrograms(Lowering &l, NumProgramsOp op) {
  Value count = gpu::GridDimOp::create(l.b, gpu::Dimension(op.getAxis()));
  l.define(op, {arith::IndexCastUIOp::create(l.b, l.b.getI32Type(), count)});
}

static void lowerIota(Lowering &l, IotaOp op) {
  Value own = l.b.apply(layoutOf(op).threadBases());
  l.define(op, [&](Bits element) { return l.b.add(own, element); });
}

static void lowerBroadcast(Lowering &l, BroadcastOp op) {
  Bits repeated = shapeOf(op).fieldsMissingFrom(shapeOf(op.getSource()));
  l.define(op, [&](Bits e) { return l.element(op.getSource(), compress(e, ~repeated)); });
}

static void lowerTranspose(Lowering &l, TransposeOp op) {
  Value source = op.getSource();
  Registers renamed(l[source].size());
  for (auto [reg, value] : llvm::enumerate(l[source])) {
    Bits element = shapeOf(source).transpose(layoutOf(source).elementIn(reg), op.getOrder());
    renamed[layoutOf(op).registerOf(element)] = value;
  }
  l.define(op, renamed);
}

static void lowerJoin(Lowering &l, JoinOp op) {
  l.define(op, [&](Bits e) { return l.element(op.getOperand(e & 1), e >> 1); });
}

static void lowerSplit(Lowering &l, SplitOp op) {
  for (OpResult half : op.getResults())
    l.define(half,
             [&](Bits e) { return l.element(op.getSource(), 2 * e + half.getResultNumber()); });
}

bool lowerValueOp(Lowering &l, Operation *op) {
  if (isa<ExtractOp, ReshapeOp, ViewOp, AssumeOp>(op)) {
    l.define(op->getResult(0), l[op->getOperand(0)]);
    return true;
  }
  return l.dispatch(
      op, lowerConstant, lowerAssert, lowerNumPrograms, lowerIota, lowerBroadcast, lowerTranspose,
      lowerJoin, lowerSplit,
      [&](ProgramIdOp id) { l.define(id, {l.b.blockId(gpu::Dimension(id.getAxis()))}); },
      [&](SplatOp splat) { l.define(splat, [&](Bits) { return l.scalar(splat.getScalar()); }); });
}

} // namespace heddle::thread
