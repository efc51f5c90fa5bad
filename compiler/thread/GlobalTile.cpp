#include "compiler/thread/GlobalTile.h"

namespace heddle::thread {

using namespace tile;

/// The most that one axis adds to an address as a constant.
constexpr int64_t maxOffset = 1 << 23;

/// The most accesses of one thread whose addresses and bounds are worth hoisting out of a loop.
constexpr unsigned maxHoisted = 16;

GlobalTile::GlobalTile(Lowering &lowering, AccessInterface access)
    : l(lowering), b(lowering.b), access(access), shape(access.getTile().getShape()) {
  const Layout &layout = layoutOf(access.getTile());
  isCrowded = access->getParentOfType<LoopLikeOpInterface>() &&
              layout.numRegisters() >>
                  std::popcount(vectorBits(layout, shape, access.getRunOrDefault())) > maxHoisted;
  auto op = access.getAddress().getDefiningOp<BlockOp>();
  if (!op)
    return;
  block = op.describe();
  // A remainder costs more than a spill.
  isCrowded &= llvm::all_of(op.getModuli(), isAllZeroBits);
  threadBase = l.scalar(block->base);
  for (const Term &term : std::exchange(block->terms, {})) {
    bool hasModulus = llvm::any_of(term.axes, [](const auto &axis) { return bool(axis.modulus); });
    if (hasModulus || !(term.start.getType().isInteger(64) || neverWraps(term))) {
      block->terms.push_back(term);
      continue;
    }
    threadBase = b.advance(threadBase, valueInThread(term, 0), elementBytes(access.getTile()));
    llvm::append_range(linearAxes, term.axes);
  }
}

/// With constant strides, a term is a uniform part plus a small one. If the first is aligned to
/// more than the second can reach, they never carry, and so never wrap between two elements.
bool GlobalTile::neverWraps(const Term &term) const {
  int64_t reach = 0, alignment = l.alignment.divisibilityOf(term.start);
  for (const auto &axis : term.axes) {
    int64_t stride = getConstantIntValue(axis.stride).value_or(-1);
    if (stride < 0)
      return false;
    reach += stride * (shape.extent(axis.dim) - 1);
    alignment = std::min(alignment, l.alignment.divisibilityOf(axis.offset) *
                                        l.alignment.divisibilityOf(axis.stride));
  }
  return reach < alignment;
}

Value GlobalTile::local(Value value) {
  if (!isCrowded || getConstantIntValue(value))
    return value;
  Value &made = pinned[value];
  return made ? made : made = l.emitter.pin(b, value);
}

Value GlobalTile::position(unsigned dim, Type type) {
  Value &own = positions[dim];
  if (!own)
    own = local(b.coordinate(layoutOf(access.getTile()), shape, dim));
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
                    ? l.emitter.advanceWide(b, address.pointer, amount, bytes)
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
  Value predicate = l.element(access.getMask(), element);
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

} // namespace heddle::thread
