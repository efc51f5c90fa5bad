// Loads, stores and atomics.
#include "compiler/thread/GlobalTile.h"

namespace heddle::thread {

using namespace tile;

namespace {

void lowerLoad(Lowering &l, LoadOp op) {
  DenseMap<Bits, Value> loaded =
      GlobalTile(l, op).load(op.getFill(), {op.getCaching(), op.getEviction(), op.getIsVolatile()});
  l.define(op, [&](Bits element) { return loaded[element]; });
}

void lowerStore(Lowering &l, StoreOp op) {
  GlobalTile global(l, op);
  Value isFirstCopy = l.b.isFirstCopy(layoutOf(op.getValue()));
  forEachVector(op, [&](ArrayRef<Bits> elements) {
    Address to = global.addressOf(elements[0]);
    Value predicate = l.b.both(isFirstCopy, global.predicateOf(elements[0]));
    l.emitter.storeGlobal(to, predicate, l.b.pack(l.elements(op.getValue(), elements)),
                          {op.getCaching(), op.getEviction()});
  });
}

void lowerAtomic(Lowering &l, AtomicOp op) {
  GlobalTile global(l, op);
  Value isFirstCopy = l.b.isFirstCopy(layoutOf(op));
  DenseMap<Bits, Value> old;
  forEachVector(op, [&](ArrayRef<Bits> elements) {
    Value predicate = l.b.both(isFirstCopy, global.predicateOf(elements[0]));
    Registers values = l.elements(op.getValue(), elements), results;
    if (elements.size() > 1 && op.getKind() == AtomicKind::Add)
      results = l.emitter.addVector(op, global.addressOf(elements[0]), predicate, values);
    for (Bits element : elements.drop_front(results.size()))
      results.push_back(l.emitter.atomic(op, global.addressOf(element), predicate,
                                         l.element(op.getValue(), element),
                                         l.element(op.getExpected(), element)));
    if (!results[0])
      l.refuse(op, "cannot do ", stringifyAtomicKind(op.getKind()), " on ",
               op.getType().getElementType(), " on ", l.chip.name);
    for (auto [element, value] : llvm::zip(elements, results))
      old[element] = value;
  });
  l.define(op, [&](Bits element) { return old[element]; });
}

} // namespace

bool lowerGlobalAccess(Lowering &l, Operation *op) {
  // Each access reads the operands of its `tile.block` for itself.
  return isa<BlockOp>(op) || l.dispatch(op, lowerLoad, lowerStore, lowerAtomic);
}

} // namespace heddle::thread
