// Accesses to shared memory at indices that are known only at run time.
#include "compiler/thread/SharedTile.h"

namespace heddle::thread {

using namespace tile;

/// Returns what a load or an update finds. Only loads and stores take several words.
static Value accessWords(ThreadBuilder &b, AtomicKind kind, Value pointer, Value words,
                         Type element, Value expected) {
  unsigned alignment = lengthOf(words.getType()) * elementBytes(words);
  if (kind == AtomicKind::Load)
    return LLVM::LoadOp::create(b, words.getType(), pointer, alignment);
  if (kind == AtomicKind::Store) {
    LLVM::StoreOp::create(b, words, pointer, alignment);
    return words;
  }
  Value operand =
      kind == AtomicKind::Add && isa<FloatType>(element) ? b.bitcast(words, element) : words;
  Value old =
      updateInLlvm(b, kind, pointer, operand, expected, LLVM::AtomicOrdering::monotonic, {});
  return b.bitcast(old, words.getType());
}

/// The offset in bytes of each element. An index outside the axis wraps, and so stays inside the
/// buffer.
static std::function<Value(Bits)> offsetsOf(Lowering &l, SharedIndexOp op) {
  ThreadBuilder &b = l.b;
  auto indexOf = [&l, indices = op.getIndices()](Bits element) {
    return l.b.toI32(l.element(indices, element));
  };
  std::optional<uint32_t> axis = op.getAxis();
  if (!axis)
    return indexOf;
  Shape whole = shapeOf(op.getBuffer()), picked = shapeOf(op);
  auto bytesTo = [buffer = op.getBuffer()](Bits element) {
    return layoutOf(buffer).offsetOf(element) * elementBytes(buffer);
  };
  auto besideAxis = [=](Bits element) {
    Bits same = 0;
    for (unsigned dim = 0; dim < whole.rank(); ++dim)
      same |= dim == axis ? 0 : picked.coordinate(element, dim) << whole.shift(dim);
    return bytesTo(same);
  };
  Value own = b.apply(llvm::map_to_vector(layoutOf(op).threadBases(), besideAxis));
  auto steps = llvm::map_to_vector(splitBits(whole.field(*axis)), bytesTo);
  return [=, &b](Bits element) {
    Value offset = b.flip(own, b.i32(besideAxis(element)));
    return b.flip(offset, b.apply(steps, indexOf(element)));
  };
}

void lowerSharedIndex(Lowering &l, SharedIndexOp op) {
  ThreadBuilder &b = l.b;
  const Layout &layout = layoutOf(op);
  AtomicKind kind = op.getKind();
  Bits vector = kind == AtomicKind::Load || kind == AtomicKind::Store
                    ? vectorBits(layout, shapeOf(op), runOf(op, op.getType()))
                    : 0;
  SmallVector<Bits> steps = span(splitBits(vector));
  std::function<Value(Bits)> offsetOf = offsetsOf(l, op);
  Value isFirstCopy = kind == AtomicKind::Load ? Value() : b.isFirstCopy(layout);
  Type type = registerType(op.getType());
  DenseMap<Bits, Value> found;
  for (Bits first : span(splitBits(layout.mask(Layout::Register) & ~vector))) {
    Value pointer = pointerInto(l, op.getBuffer(), offsetOf(first));
    Value words = b.toVector(b.pack(l.elements(op.getValue(), steps, first)));
    Value predicate = b.both(isFirstCopy, l.element(op.getMask(), first));
    Value old = b.choose(predicate, b.constant(b.getZeroAttr(words.getType())), [&] {
      return accessWords(b, kind, pointer, words, type, l.element(op.getExpected(), first));
    });
    for (auto [step, value] : llvm::zip(steps, b.unpack(b.fromVector(old), type)))
      found[first | step] = value;
  }
  l.define(op, [&](Bits element) { return found.at(element); });
}

} // namespace heddle::thread
