#include "compiler/thread/SharedTile.h"

namespace heddle::thread {

using namespace tile;

/// A slice's address holds these bits of its first element's offset, which a swizzle may flip.
static Bits entangledBytes(Value buffer) {
  return layoutOf(buffer).entangledWith(shapeOf(buffer).all()) * elementBytes(buffer);
}

Value addPadding(ThreadBuilder &b, const Layout &shared, Value offset, int unit) {
  Value padded = offset;
  for (auto [bit, gap] : llvm::enumerate(shared.bases(Layout::Padding)))
    if (gap)
      padded = b.add(padded, b.multiply(b.shiftRight(offset, llvm::Log2_32(unit << bit)),
                                        b.i32(int64_t(gap) * unit)));
  return padded;
}

Value pointerInto(Lowering &l, Value buffer, Value offset) {
  ThreadBuilder &b = l.b;
  Value pointer = l.scalar(buffer);
  if (Bits flipped = entangledBytes(buffer)) {
    Value bits = b.flip(b.bitcast(pointer, b.getI32Type()), b.mask(offset, flipped));
    pointer = b.bitcast(bits, pointer.getType());
    offset = b.mask(offset, ~flipped);
  }
  return b.advance(pointer, addPadding(b, layoutOf(buffer), offset, elementBytes(buffer)));
}

Value pointerToElement(Lowering &l, Value buffer, Value element) {
  const Layout &shared = layoutOf(buffer);
  auto inverse =
      llvm::map_to_vector(splitBits(shared.all()), [&](Bits b) { return shared.offsetOf(b); });
  return l.b.advance(l.scalar(buffer), l.b.apply(inverse, element), elementBytes(buffer));
}

SharedTile::SharedTile(Lowering &lowering, Value buffer, const Layout &distributed, bool matrices,
                       ArrayRef<Bits> preferred)
    : l(lowering), buffer(buffer), distributed(distributed),
      access(planSharedAccess(distributed, layoutOf(buffer), elementBytes(buffer),
                              matrices ? l.chip.matrixMoves : MatrixMoves::None, preferred)) {
  BitList offsets;
  for (Bits basis : llvm::concat<const Bits>(access.addressLanes, distributed.bases(Layout::Warp)))
    offsets.push_back(layoutOf(buffer).offsetOf(basis) * elementBytes(buffer));
  threadOffset = l.b.apply(offsets);
  threadBits = unite(offsets) | entangledBytes(buffer);
}

Address SharedTile::addressOf(Bits element) {
  Bits offset = layoutOf(buffer).offsetOf(element) * elementBytes(buffer);
  Value &base = bases[offset & threadBits];
  if (!base)
    base = pointerInto(l, buffer, l.b.flip(threadOffset, l.b.i32(offset & threadBits)));
  Bits rest = offset & ~threadBits, bytes = elementBytes(buffer);
  return {base, rest + layoutOf(buffer).paddingBefore(rest / bytes) * bytes};
}

Value SharedTile::load(Bits element) {
  if (Value made = loaded.lookup(element))
    return made;
  ThreadBuilder &b = l.b;
  Type type = registerType(tileOf(buffer));
  Bits first = element & ~unite(access.registers);
  SmallVector<Bits> steps = span(access.registers);
  Type word = b.wordType(type, steps.size());
  int count = int(steps.size()) * elementBytes(type) / elementBytes(word);
  Value pointer = b.pointerTo(addressOf(first));
  Registers words;
  if (access.kind == SharedAccess::Vector)
    words = b.fromVector(LLVM::LoadOp::create(b, count > 1 ? VectorType::get(count, word) : word,
                                              pointer, access.rowBytes));
  else if (access.kind == SharedAccess::Column)
    words = l.as<LdsEmitter>().loadColumn(pointer);
  else
    words = l.as<MatrixMoveEmitter>().loadMatrices(pointer, count,
                                                   access.kind == SharedAccess::TransposedMatrix);
  for (auto [step, value] : llvm::zip(steps, b.unpack(words, type)))
    loaded[first | step] = value;
  return loaded[element];
}

void SharedTile::store(function_ref<Value(Bits)> element) {
  ThreadBuilder &b = l.b;
  SmallVector<std::pair<Registers, Value>> stores;
  for (Bits first :
       span(splitBits(distributed.mask(Layout::Register) & ~unite(access.registers)))) {
    auto values = llvm::map_to_vector(span(access.registers),
                                      [&](Bits step) { return element(first | step); });
    stores.emplace_back(b.pack(values), b.pointerTo(addressOf(first)));
  }
  b.when(b.isFirstCopy(distributed), [&] {
    for (const auto &[words, pointer] : stores)
      if (access.kind == SharedAccess::Vector)
        LLVM::StoreOp::create(b, b.toVector(words), pointer, access.rowBytes);
      else
        l.as<MatrixMoveEmitter>().storeMatrices(pointer, words,
                                                access.kind == SharedAccess::TransposedMatrix);
  });
}

} // namespace heddle::thread
