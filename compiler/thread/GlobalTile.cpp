#include "compiler/thread/GlobalTile.h"

#include "compiler/tile/analysis/Reach.h"

namespace heddle::thread {

using namespace tile;

/// The most that one axis adds to an address as a constant.
constexpr int64_t maxOffset = 1 << 23;

/// The most accesses of one thread whose addresses and bounds are worth hoisting out of a loop.
constexpr unsigned maxHoisted = 16;

void forEachVector(AccessInterface access, function_ref<void(ArrayRef<Bits>)> visit) {
  const Layout &layout = layoutOf(access.getTile());
  Run run = access.getRunOrDefault();
  if (auto load = dyn_cast<LoadOp>(*access); load && load.getRunAttr())
    run.vector = load.getRunAttr().getVector();
  Bits vector = vectorBits(layout, access.getTile().getShape(), run);
  for (Bits first : span(splitBits(layout.mask(Layout::Register) & ~vector)))
    visit(llvm::map_to_vector(span(splitBits(vector)), [&](Bits step) { return first | step; }));
}

GlobalTile::GlobalTile(Lowering &lowering, AccessInterface access, Value place)
    : l(lowering), b(lowering.b), access(access), shape(access.getTile().getShape()), place(place),
      mask(access.getMask()) {
  const Layout &layout = layoutOf(access.getTile());
  isCrowded = loopAround(access) &&
              layout.numRegisters() >>
                  std::popcount(vectorBits(layout, shape, access.getRunOrDefault())) > maxHoisted;
  auto op = access.getAddress().getDefiningOp<BlockOp>();
  if (!op)
    return;
  block = op.describe();
  if (op->hasAttr(bufferAccessAttr) && l.chip.hasBufferAccesses) {
    bool mayBeSized = !std::exchange(isCrowded, false);
    findBufferBase();
    if (auto bound = op->getAttrOfType<IntegerAttr>(sizingBoundAttr); bound && mayBeSized)
      turnIntoSize(bound.getInt());
    return;
  }
  // A remainder costs more than a spill.
  isCrowded &= llvm::all_of(op.getModuli(), isAllZeroBits);
  threadBase = l.scalar(block->base);
  for (const Term &term : std::exchange(block->terms, {})) {
    bool hasModulus = llvm::any_of(term.axes, [](const auto &axis) { return bool(axis.modulus); });
    if (hasModulus || !neverWraps(term, shape, l.alignment)) {
      block->terms.push_back(term);
      continue;
    }
    threadBase = b.advance(threadBase, valueInThread(term, 0), elementBytes(access.getTile()));
    llvm::append_range(linearAxes, term.axes);
  }
}

void GlobalTile::findBufferBase() {
  bufferBase = {l.scalar(block->base), 0, b.i32(0), b.i32(0)};
  for (const Term &term : block->terms) {
    Value first = l.scalar(term.start);
    for (const auto &axis : term.axes) {
      linearAxes.push_back(axis);
      if (axis.modulus)
        continue;
      first = b.add(first, b.multiply(l.scalar(axis.offset), l.scalar(axis.stride)));
      bufferBase.threadOffset =
          b.add(bufferBase.threadOffset,
                b.multiply(position(axis.dim, b.getI32Type()), strideInBytes(axis)));
    }
    bufferBase.pointer = b.advance(bufferBase.pointer, first, elementBytes(access.getTile()));
  }
  if (auto splat = mask ? mask.getDefiningOp<SplatOp>() : nullptr) {
    bufferBase.warpPredicate = l.scalar(splat.getScalar());
    mask = nullptr;
  }
}

void GlobalTile::turnIntoSize(size_t number) {
  auto load = dyn_cast<LoadOp>(*access);
  auto caching = access->getAttrOfType<CachingAttr>("caching");
  if (number >= block->bounds.size() || isa<AtomicOp>(access) ||
      (caching && caching.getValue() == Caching::Bypass) ||
      (load && (load.getIsVolatile() || (load.getFill() && !isAllZeroBits(load.getFill())))))
    return;
  BlockDescription::Bound bound = block->bounds[number];
  auto *axis = llvm::find_if(linearAxes, [&](const auto &each) { return each.dim == bound.dim; });
  if (axis == linearAxes.end())
    return;
  block->bounds.erase(&block->bounds[number]);
  Value first = b.toI32(l.scalar(bound.first)), limit = b.toI32(l.scalar(bound.limit));
  // LLVM would make a clamp a vector instruction, and the size would leave the scalar registers.
  Value room = b.createOrFold<arith::MinUIOp>(b.createOrFold<arith::SubIOp>(limit, first),
                                              b.i32(shape.extent(bound.dim)));
  bufferBase.size = b.select(arith::CmpIOp::create(b, arith::CmpIPredicate::slt, first, limit),
                             b.multiply(room, strideInBytes(*axis)), b.i32(0));
}

Value GlobalTile::strideInBytes(const BlockDescription::Axis &axis) {
  return b.multiply(b.toI32(l.scalar(axis.stride)), b.i32(elementBytes(access.getTile())));
}

Address GlobalTile::bufferAddressOf(Bits element) {
  Address address = bufferBase;
  for (const auto &axis : linearAxes) {
    Value stride = strideInBytes(axis), step = b.i32(shape.coordinate(element, axis.dim));
    if (axis.modulus) {
      auto narrow = [&](Value value) { return b.toI32(l.scalar(value)); };
      Value index = b.add(b.add(narrow(axis.offset), position(axis.dim, b.getI32Type())), step);
      address.threadOffset =
          b.add(address.threadOffset,
                b.multiply(arith::RemUIOp::create(b, index, narrow(axis.modulus)), stride));
    } else if (std::optional<int64_t> constant = getConstantIntValue(b.multiply(step, stride))) {
      address.offset += *constant;
    } else {
      Value &sum = bufferBase.size ? address.threadOffset : address.warpOffset;
      sum = b.add(sum, b.multiply(step, stride));
    }
  }
  return address;
}

Value GlobalTile::local(Value value) {
  if (!isCrowded || getConstantIntValue(value))
    return value;
  Value &made = pinned[value];
  return made ? made : made = l.emitter.pin(value);
}

Value GlobalTile::position(unsigned dim, Type type) {
  Value &own = positions[dim];
  if (!own)
    own = local(place ? b.shiftRight(b.mask(place, shape.field(dim)), shape.shift(dim))
                      : b.coordinate(layoutOf(access.getTile()), shape, dim));
  return b.resize(own, type);
}

Value GlobalTile::valueInThread(const Term &term, Bits element) {
  // What the element adds comes last, so that the rest is common to all elements.
  Value common = l.scalar(term.start);
  Value added = b.integer(common.getType(), 0);
  for (const auto &axis : term.axes) {
    Value stride = local(l.scalar(axis.stride));
    Value step = b.integer(common.getType(), shape.coordinate(element, axis.dim));
    Value first = b.add(l.scalar(axis.offset), position(axis.dim, common.getType()));
    if (axis.modulus)
      step = arith::RemSIOp::create(b, b.add(first, step), l.scalar(axis.modulus));
    else
      common = b.add(common, b.multiply(first, stride));
    added = b.add(added, b.multiply(step, stride));
  }
  return b.add(common, added);
}

Address GlobalTile::addressOf(Bits element) {
  if (!block)
    return {l.element(access.getAddress(), element)};
  if (bufferBase.pointer)
    return bufferAddressOf(element);
  int bytes = elementBytes(access.getTile());
  Address address{threadBase};
  // Elements that agree in the dimensions seen so far share the pointer made so far.
  Bits seen = 0;
  unsigned depth = 0;
  auto advance = [&](ArrayRef<BlockDescription::Axis> axes, function_ref<Value()> count) {
    for (const auto &axis : axes)
      seen |= shape.field(axis.dim);
    Value &pointer = pointers[{depth++, element & seen}];
    if (!pointer) {
      Value amount = count();
      pointer = amount.getType().isInteger(32) && !isAllZeroBits(amount)
                    ? l.emitter.advanceWide(address.pointer, amount, bytes)
                    : b.advance(address.pointer, amount, bytes);
    }
    address.pointer = pointer;
  };

  for (const auto &axis : linearAxes) {
    Value stride = local(l.scalar(axis.stride));
    int64_t step = shape.coordinate(element, axis.dim);
    int64_t constant = getConstantIntValue(stride).value_or(-1);
    if (constant >= 0 && constant < maxOffset / bytes / shape.extent(axis.dim))
      address.offset += step * constant * bytes;
    else
      advance(axis, [&] { return b.multiply(b.integer(stride.getType(), step), stride); });
  }
  for (const Term &term : block->terms)
    advance(term.axes, [&] { return valueInThread(term, element); });
  return address;
}

Value GlobalTile::predicateOf(Bits element) {
  Value predicate = l.element(mask, element);
  if (!block)
    return predicate;
  for (auto [index, bound] : llvm::enumerate(block->bounds)) {
    Bits step = shape.coordinate(element, bound.dim);
    Value &holds = bounds[{index, step}];
    if (!holds) {
      Value first = l.scalar(bound.first);
      Value coordinate = b.add(b.add(first, position(bound.dim, first.getType())), step);
      holds = arith::CmpIOp::create(b, bound.predicate, coordinate, l.scalar(bound.limit));
    }
    predicate = b.both(predicate, holds);
  }
  return predicate;
}

Value GlobalTile::bytesInside(Bits first, int64_t count) {
  using enum arith::CmpIPredicate;
  unsigned dim = access.getRunOrDefault().dim;
  Value inside = b.i32(count);
  for (int64_t kept = count - 1; mask && kept > 0; --kept)
    if (Value next = l.element(mask, first | Bits(kept) << shape.shift(dim));
        next != l.element(mask, first))
      inside = b.select(next, inside, b.i32(kept));
  for (const auto &bound : block ? ArrayRef(block->bounds) : ArrayRef<BlockDescription::Bound>())
    if (bound.dim == dim && llvm::is_contained({slt, ult}, bound.predicate)) {
      Type type = bound.first.getType();
      Value start =
          b.add(b.add(l.scalar(bound.first), position(dim, type)), shape.coordinate(first, dim));
      Value room = arith::SubIOp::create(b, l.scalar(bound.limit), start);
      inside = b.toI32(arith::MinUIOp::create(b, room, b.resize(inside, type)));
    }
  Value bytes = b.multiply(inside, b.i32(elementBytes(access.getTile())));
  Value predicate = predicateOf(first);
  return predicate ? b.select(predicate, bytes, b.i32(0)) : bytes;
}

DenseMap<Bits, Value> GlobalTile::load(Value fill, MemoryHints hints) {
  Type type = registerType(access.getTile());
  DenseMap<Bits, Value> loaded;
  forEachVector(access, [&](ArrayRef<Bits> elements) {
    Registers otherwise =
        b.pack(fill ? l.elements(fill, elements)
                    : Registers(elements.size(), b.integer(b.wordType(type, 1), 0)));
    Address from = addressOf(elements[0]);
    Registers words = l.emitter.loadGlobal(from, predicateOf(elements[0]), otherwise, hints);
    for (auto [element, value] : llvm::zip(elements, b.unpack(words, type)))
      loaded[element] = value;
  });
  return loaded;
}

} // namespace heddle::thread
