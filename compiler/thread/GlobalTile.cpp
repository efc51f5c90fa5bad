#include "compiler/thread/GlobalTile.h"

namespace heddle::thread {

using namespace tile;

/// The largest constant that every chip's instructions add to an address.
constexpr int64_t maxOffset = 1 << 23;

GlobalTile::GlobalTile(Lowering &lowering, AccessInterface access)
    : l(lowering), b(lowering.b), access(access), shape(access.getTile().getShape()),
      constantStrides(shape.rank()) {
  auto op = access.getAddress().getDefiningOp<BlockOp>();
  if (!op)
    return;
  block = op.describe();
  int bytes = elementBytes(access.getTile());
  threadBase = l.scalar(block->base);
  for (auto [index, term] : llvm::enumerate(block->terms)) {
    if (!neverWraps(term)) {
      varyingTerms.push_back(index);
      continue;
    }
    threadBase = b.advance(threadBase, termAt(index, 0), bytes);
    for (const auto &axis : term.axes)
      constantStrides[axis.dim] += *getConstantIntValue(axis.stride) * bytes;
  }
}

/// With constant strides, a term is a uniform part plus a small one. If the first is aligned to
/// more than the second can reach, they never carry, and so never wrap between two elements.
bool GlobalTile::neverWraps(const Term &term) {
  int64_t reach = 0, alignment = l.alignment.divisibilityOf(term.start);
  for (const auto &axis : term.axes) {
    int64_t stride = getConstantIntValue(axis.stride).value_or(-1);
    if (axis.modulus || stride < 0 || stride > maxOffset)
      return false;
    reach += stride * (shape.extent(axis.dim) - 1);
    alignment = std::min(alignment, l.alignment.divisibilityOf(axis.offset) *
                                        l.alignment.divisibilityOf(axis.stride));
  }
  return reach * elementBytes(access.getAddress()) < maxOffset &&
         (reach < alignment || term.start.getType().isInteger(64));
}

Value GlobalTile::position(unsigned dim, Type type) {
  Value &own = positions[dim];
  if (!own)
    own = b.coordinate(layoutOf(access.getTile()), shape, dim);
  return b.resize(own, type);
}

Bits GlobalTile::fieldsOf(const Term &term) const {
  Bits fields = 0;
  for (const auto &axis : term.axes)
    fields |= shape.field(axis.dim);
  return fields;
}

Value GlobalTile::termAt(unsigned index, Bits element) {
  const Term &term = block->terms[index];
  element &= fieldsOf(term);
  if (Value made = terms.lookup({index, element}))
    return made;
  Value sum = l.scalar(term.start);
  for (const auto &axis : term.axes) {
    Value own = b.add(position(axis.dim, sum.getType()), shape.coordinate(element, axis.dim));
    Value coordinate = b.add(l.scalar(axis.offset), own);
    if (axis.modulus)
      coordinate = arith::RemSIOp::create(b, coordinate, l.scalar(axis.modulus));
    sum = b.add(sum, b.multiply(coordinate, l.scalar(axis.stride)));
  }
  return terms[{index, element}] = sum;
}

Address GlobalTile::addressOf(Bits element) {
  if (!block)
    return {l.element(access.getAddress(), element)};
  Address address{threadBase};
  for (auto [dim, stride] : llvm::enumerate(constantStrides))
    address.offset += stride * shape.coordinate(element, dim);
  int bytes = elementBytes(access.getTile());
  Bits fields = 0;
  for (unsigned index : varyingTerms) {
    fields |= fieldsOf(block->terms[index]);
    Value count = termAt(index, element);
    Value &pointer = pointers[{index, element & fields}];
    if (!pointer)
      pointer = count.getType().isInteger(32)
                    ? l.emitter.advanceWide(b, address.pointer, count, bytes)
                    : b.advance(address.pointer, count, bytes);
    address.pointer = pointer;
  }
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
