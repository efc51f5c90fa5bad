#include "compiler/tile/ir/TensorMemory.h"

#define GET_OP_CLASSES
#include "compiler/tile/ir/TensorMemoryOps.cpp.inc"

namespace heddle::tile {

LogicalResult TensorDotOp::verify() {
  ArrayRef<int64_t> a = tileOf(getA()).getShape(), b = tileOf(getB()).getShape(),
                    c = tileOf(getAccumulator()).getShape();
  if (a.size() != 2 || b.size() != 2 || c.size() != 2 || a[0] != c[0] ||
      (b[1] != c[1] && 2 * b[1] != c[1]) || a[1] != b[0])
    return emitOpError("needs the shapes MxK, KxN and MxN, or half of that B");
  if (isInTensorMemory(getB()) || (!getScales().empty() && getScales().size() != 2))
    return emitOpError("needs B in shared memory, and scales for both operands or for neither");
  return success();
}

bool isInTensorMemory(Value value) {
  auto type = dyn_cast<BufferType>(value.getType());
  return type && type.isInTensorMemory();
}

bool multipliesFloat4(TensorDotOp op) {
  return !op.getScales().empty() && tileOf(op.getA()).getElementType().isInteger() &&
         tileOf(op.getB()).getElementType().isInteger();
}

BufferType tensorBufferFor(RankedTensorType tile, bool packed) {
  return BufferType::get(tile, tensorLayout(tile.getShape(), elementBytes(tile), packed));
}

OpenTensorMemoryOp openTensorMemory(ImplicitLocOpBuilder &b, Operation *kernel) {
  Value word = AllocOp::create(
      b, BufferType::get(RankedTensorType::get({1}, b.getI32Type()), Layout::shared({})));
  auto open = OpenTensorMemoryOp::create(b, word);
  Operation *end = kernel->getRegion(0).front().getTerminator();
  if (isa<TmaWaitOp>(end->getPrevNode()))
    end = end->getPrevNode();
  ImplicitLocOpBuilder last(kernel->getLoc(), end);
  CloseTensorMemoryOp::create(last, word);
  return open;
}

OpenTensorMemoryOp openingOf(Operation *op) {
  Operation *kernel =
      isa<FunctionOpInterface>(op) ? op : op->getParentOfType<FunctionOpInterface>();
  if (!kernel)
    return {};
  auto all = kernel->getRegion(0).getOps<OpenTensorMemoryOp>();
  return all.empty() ? nullptr : *all.begin();
}

bool worksForPair(Operation *op) {
  OpenTensorMemoryOp open = isa<TensorDotOp, TensorCopyOp>(op) ? openingOf(op) : nullptr;
  return open && open.getPairs();
}

} // namespace heddle::tile
