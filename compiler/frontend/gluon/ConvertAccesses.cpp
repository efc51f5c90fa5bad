// Asynchronous copies by threads, and AMD's buffer accesses. Both become Triton's plain accesses,
// which the tile level raises to block accesses if it can.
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
  return c.replace(op, tile::StartStoreOp::create(c, c.held(loaded, like), buffer));
}

} // namespace

Outcome convertAccess(Converter &c, Operation *op) {
  return TypeSwitch<Operation *, Outcome>(op)
      .Case([&](CopyOp start) {
        return copy(c, op, load(c, start, start.getSrc(), start.getIsVolatile()), start.getSrc(),
                    start.getDst());
      })
      .Case([&](BufferCopyOp start) {
        return copy(c, op, load(c, start, pointersOf(c, start)), start.getOffsets(),
                    start.getDst());
      })
      .Case([&](CommitOp) { return c.replace(op, tile::AsyncCommitOp::create(c)); })
      .Case([&](WaitOp wait) {
        return c.replace(op, tile::AsyncWaitOp::create(c, ValueRange(), wait.getNum()));
      })
      .Case([&](BufferLoadOp access) {
        Value loaded = load(c, access, pointersOf(c, access));
        // `multiple_of` and its kin.
        loaded.getDefiningOp()->setDiscardableAttrs(op->getDiscardableAttrDictionary());
        return c.replace(op, loaded);
      })
      .Case([&](BufferStoreOp access) {
        StoreOp::create(c, pointersOf(c, access), c.held(access.getValue()), access.getMask(),
                        access.getCacheAttr(), access.getEvictAttr(), access.getCachePolicyAttr());
        return c.replace(op);
      })
      .Case([&](BufferAtomicOp access) {
        return c.replace(op, AtomicRmwOp::create(c, access.getType(), access.getSem(),
                                                 access.getScope(), pointersOf(c, access),
                                                 c.held(access.getValue()), access.getMask(),
                                                 access.getAtomicRmwOp()));
      })
      .Default(std::nullopt);
}

} // namespace heddle::tt
