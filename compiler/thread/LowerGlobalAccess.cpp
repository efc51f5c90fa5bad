// Loads, stores and atomics.
#include "compiler/thread/GlobalTile.h"

namespace heddle::thread {

using namespace tile;

namespace {

Registers packElements(Lowering &l, Value tile, ArrayRef<Bits> elements) {
  return l.b.pack(llvm::map_to_vector(elements, [&](Bits e) { return l.element(tile, e); }));
}

void lowerLoad(Lowering &l, LoadOp op) {
  GlobalTile global(l, op);
  Type type = registerType(op.getType());
  DenseMap<Bits, Value> loaded;
  forEachVector(op, [&](ArrayRef<Bits> elements) {
    Type word = l.b.wordType(type, elements.size());
    Registers fill = op.getFill()
                         ? packElements(l, op.getFill(), elements)
                         : Registers(elements.size() * elementBytes(type) / elementBytes(word),
                                     l.b.integer(word, 0));
    Address from = global.addressOf(elements[0]);
    Registers words = l.emitter.loadGlobal(l.b, from, global.predicateOf(elements[0]), fill,
                                           {op.getCaching(), op.getEviction(), op.getIsVolatile()});
    for (auto [element, value] : llvm::zip(elements, l.b.unpack(words, type)))
      loaded[element] = value;
  });
  l.define(op, [&](Bits element) { return loaded[element]; });
}

void lowerStore(Lowering &l, StoreOp op) {
  GlobalTile global(l, op);
  Value isFirstCopy = l.b.isFirstCopy(layoutOf(op.getValue()));
  forEachVector(op, [&](ArrayRef<Bits> elements) {
    Address to = global.addressOf(elements[0]);
    Value predicate = l.b.both(isFirstCopy, global.predicateOf(elements[0]));
    l.emitter.storeGlobal(l.b, to, predicate, packElements(l, op.getValue(), elements),
                          {op.getCaching(), op.getEviction()});
  });
}

void lowerAtomic(Lowering &l, AtomicOp op) {
  GlobalTile global(l, op);
  Value isFirstCopy = l.b.isFirstCopy(layoutOf(op));
  DenseMap<Bits, Value> old;
  forEachVector(op, [&](ArrayRef<Bits> elements) {
    Value predicate = l.b.both(isFirstCopy, global.predicateOf(elements[0]));
    auto values =
        llvm::map_to_vector(elements, [&](Bits e) { return l.element(op.getValue(), e); });
    Registers results;
    if (elements.size() > 1 && op.getKind() == AtomicKind::Add)
      results = l.emitter.addVector(l.b, op, global.addressOf(elements[0]), predicate, values);
    for (Bits element : elements.drop_front(results.size()))
      results.push_back(l.emitter.atomic(l.b, op, global.addressOf(element), predicate,
                                         l.element(op.getValue(), element),
                                         l.element(op.getExpected(), element)));
    if (!results[0])
      l.refuse(op) << "cannot do " << stringifyAtomicKind(op.getKind()) << " on "
                   << op.getType().getElementType() << " on " << l.chip.name;
    for (auto [element, value] : llvm::zip(elements, results))
      old[element] = value;
  });
  l.define(op, [&](Bits element) { return old[element]; });
}

} // namespace

bool lowerGlobalAccess(Lowering &l, Operation *op) {
  bool isKnown = true;
  TypeSwitch<Operation *>(op)
      .Case([](BlockOp) { /* Each access reads the block's operands for itself. */ })
      .Case([&](LoadOp load) { lowerLoad(l, load); })
      .Case([&](StoreOp store) { lowerStore(l, store); })
      .Case([&](AtomicOp atomic) { lowerAtomic(l, atomic); })
      .Default([&](Operation *) { isKnown = false; });
  return isKnown;
}

} // namespace heddle::thread
