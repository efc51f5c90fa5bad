// The ops that move elements without changing them.
#include "compiler/backend/ascend/Lowering.h"

namespace heddle::ascend {

using namespace tile;

bool lowerShapeOp(Lowering &l, Operation *op) {
  HivmBuilder &b = l.b;
  if (isa<IotaOp>(op)) {
    l.define(op->getResult(0), b.iota(l.shapeOf(op->getResult(0))));
    return true;
  }
  if (!isa<SplatOp, ExtractOp, ReshapeOp, BroadcastOp, TransposeOp, JoinOp, SplitOp, GatherOp>(op))
    return false;
  Value source = l[op->getOperand(0)], result = op->getResult(0);
  Type type = l.elementOf(result);
  auto pickEach = [&](Value each, function_ref<Value(SmallVector<Value>)> pick) {
    auto body = [&](ValueRange indices, ValueRange) { return SmallVector{pick(indices)}; };
    l.define(each, b.byElements(l.shapeOf(each), type, body)[0]);
  };

  if (auto join = dyn_cast<JoinOp>(op)) {
    SmallVector<int64_t> shape = l.shapeOf(join), halved = shape;
    halved.back() = 1;
    auto spread = [&](Value half) {
      return isScalar(half) ? half : b.broadcast(b.reshape(half, halved), shape);
    };
    Value side = b.iota(shape, shape.size() - 1);
    l.define(join, b.select(b.compare("eq", side, b.number(side, 0)), spread(source),
                            spread(l[join.getOdd()])));
  } else if (isScalar(source)) {
    for (Value each : op->getResults())
      l.define(each, source);
  } else if (isa<ExtractOp>(op)) {
    SmallVector<Value> first(extentsOf(source).size(), b.index(0));
    l.define(result, b.element(b.addressable(source), first, type));
  } else if (isa<ReshapeOp>(op)) {
    l.define(result, b.reshape(source, l.shapeOf(result)));
  } else if (isa<BroadcastOp>(op)) {
    l.define(result, b.broadcast(source, l.shapeOf(result)));
  } else if (auto transpose = dyn_cast<TransposeOp>(op)) {
    l.define(result, b.transpose(source, llvm::to_vector_of<int64_t>(transpose.getOrder())));
  } else if (auto gather = dyn_cast<GatherOp>(op)) {
    Value from = b.addressable(source), picks = l[gather.getIndices()];
    pickEach(result, [&](SmallVector<Value> indices) {
      indices[gather.getAxis()] =
          b.toIndex(b.element(picks, indices, l.elementOf(gather.getIndices())));
      return b.element(from, indices, type);
    });
  } else {
    Value from = b.addressable(source);
    for (OpResult half : op->getResults())
      pickEach(half, [&](SmallVector<Value> indices) {
        indices.resize(extentsOf(source).size() - 1);
        indices.push_back(b.index(half.getResultNumber()));
        return b.element(from, indices, type);
      });
  }
  return true;
}

} // namespace heddle::ascend
