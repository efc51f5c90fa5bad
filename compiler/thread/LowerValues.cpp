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

bool lowerValueOp(Lowering &l, Operation *op) {
  ThreadBuilder &b = l.b;
  auto defineIndex = [&](Value index) {
    l.define(op->getResult(0), {arith::IndexCastUIOp::create(b, b.getI32Type(), index)});
  };
  bool isKnown = true;
  TypeSwitch<Operation *>(op)
      .Case([&](arith::ConstantOp constant) { lowerConstant(l, constant); })
      .Case([&](ProgramIdOp id) {
        defineIndex(gpu::BlockIdOp::create(b, gpu::Dimension(id.getAxis())));
      })
      .Case([&](NumProgramsOp count) {
        defineIndex(gpu::GridDimOp::create(b, gpu::Dimension(count.getAxis())));
      })
      .Case([&](IotaOp iota) {
        Value own = b.apply(layoutOf(iota).threadBases());
        l.define(iota, [&](Bits element) { return b.add(own, element); });
      })
      .Case([&](SplatOp splat) {
        l.define(splat, [&](Bits) { return l.scalar(splat.getScalar()); });
      })
      .Case<ExtractOp, ReshapeOp, ViewOp, AssumeOp>(
          [&](auto same) { l.define(same, l[same.getSource()]); })
      .Case([&](BroadcastOp broadcast) {
        Bits repeated = shapeOf(broadcast).fieldsMissingFrom(shapeOf(broadcast.getSource()));
        l.define(broadcast,
                 [&](Bits e) { return l.element(broadcast.getSource(), compress(e, ~repeated)); });
      })
      .Case([&](TransposeOp transpose) {
        Value source = transpose.getSource();
        Registers renamed(l[source].size());
        for (auto [reg, value] : llvm::enumerate(l[source])) {
          Bits element =
              shapeOf(source).transpose(layoutOf(source).elementIn(reg), transpose.getOrder());
          renamed[layoutOf(transpose).registerOf(element)] = value;
        }
        l.define(transpose, renamed);
      })
      .Case([&](JoinOp join) {
        l.define(join, [&](Bits e) { return l.element(join.getOperand(e & 1), e >> 1); });
      })
      .Case([&](SplitOp split) {
        for (OpResult half : split.getResults())
          l.define(half, [&](Bits e) {
            return l.element(split.getSource(), 2 * e + half.getResultNumber());
          });
      })
      .Case([&](AssertOp assertion) { lowerAssert(l, assertion); })
      .Default([&](Operation *) { isKnown = false; });
  return isKnown;
}

} // namespace heddle::thread
