// Asynchronous copies by threads, and AMD's accesses by a base and offsets. Both become Triton's
// plain accesses, which the tile level raises to blocks if it can.
#include "compiler/frontend/gluon/Converter.h"

namespace heddle::tt {

namespace {

template <typename Op>
Value pointersOf(ImplicitLocOpBuilder &b, Op op) {
  Type type = withElement(op.getOffsets().getType(), op.getPtr().getType());
  return AddPtrOp::create(b, type, SplatOp::create(b, type, op.getPtr()), op.getOffsets());
}

template <typename Op>
Value load(ImplicitLocOpBuilder &b, Op op, Value pointers, bool isVolatile = false) {
  return LoadOp::create(b, pointeesOf(pointers.getType()), pointers, op.getMask(), op.getOther(),
                        b.getBoolAttr(isVolatile), op.getCacheAttr(), op.getEvictAttr(),
                        op.getCachePolicyAttr());
}

/// `like` has the layout that shares out the work.
LogicalResult copy(Converter &c, Operation *op, Value loaded, Value like, Value buffer) {
  RankedTensorType from = tile::tileOf(loaded), to = tile::tileOf(buffer);
  if (from != to.dropEncoding())
    return op->emitError("cannot copy ") << from << " to a buffer of " << to.dropEncoding();
  tile::StartStoreOp::create(c.b, c.held(loaded, like), buffer);
  return c.replace(op);
}

} // namespace

Outcome convertAccess(Converter &c, Operation *op) {
  ImplicitLocOpBuilder &b = c.b;
  return TypeSwitch<Operation *, Outcome>(op)
      .Case([&](CopyOp start) {
        return copy(c, op, load(b, start, start.getSrc(), start.getIsVolatile()), start.getSrc(),
                    start.getDst());
      })
      .Case([&](BufferCopyOp start) {
        return copy(c, op, load(b, start, pointersOf(b, start)), start.getOffsets(),
                    start.getDst());
      })
      .Case([&](CommitOp) {
        tile::AsyncCommitOp::create(b);
        return c.replace(op);
      })
      .Case([&](WaitOp wait) {
        tile::AsyncWaitOp::create(b, ValueRange(), wait.getNum());
        return c.replace(op);
      })
      .Case([&](BufferLoadOp near) {
        Value loaded = load(b, near, pointersOf(b, near));
        // `multiple_of` and its kin.
        loaded.getDefiningOp()->setDiscardableAttrs(op->getDiscardableAttrDictionary());
        return c.replace(op, loaded);
      })
      .Case([&](BufferStoreOp near) {
        StoreOp::create(b, pointersOf(b, near), c.held(near.getValue()), near.getMask(),
                        near.getCacheAttr(), near.getEvictAttr(), near.getCachePolicyAttr());
        return c.replace(op);
      })
      .Case([&](BufferAtomicOp near) {
        return c.replace(op, AtomicRmwOp::create(b, near.getType(), near.getSem(), near.getScope(),
                                                 pointersOf(b, near), c.held(near.getValue()),
                                                 near.getMask(), near.getAtomicRmwOp())
                                 .getResult());
      })
      .Default([](Operation *) { return std::nullopt; });
}

} // namespace heddle::tt
