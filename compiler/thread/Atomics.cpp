// Atomics as LLVM's own instructions. It makes a compare-and-swap loop of those that a chip lacks.
#include "compiler/thread/Emitter.h"

namespace heddle::thread {

using enum tile::AtomicKind;
using Order = LLVM::AtomicOrdering;

bool onlyMoves(tile::AtomicOp op) {
  return llvm::is_contained({Exchange, Cas, Load, Store}, op.getKind());
}

bool isAtomicDefined(tile::AtomicOp op) {
  Type type = op.getType().getElementType();
  bool isReal = isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type);
  return !type.isInteger(1) &&
         (onlyMoves(op) || type.isInteger() || (isReal && op.getKind() >= Add));
}

/// The part of an ordering that a load or a store can have.
static Order atMost(Order order, Order side) {
  return order == side || order == Order::acq_rel ? side : Order::monotonic;
}

Value updateInLlvm(ThreadBuilder &b, tile::AtomicKind kind, Value pointer, Value operand,
                   Value expected, Order order, StringRef scope) {
  using enum LLVM::AtomicBinOp;
  constexpr std::array integerOps = {_and, _or, _xor, add, max, min, umax, umin, xchg};
  constexpr std::array floatOps = {xchg, xchg, xchg, fadd, fmax, fmin, fmax, fmin, xchg};
  if (kind == Cas)
    return b.fromStruct(LLVM::AtomicCmpXchgOp::create(
        b, pointer, b.pack(expected)[0], operand, order, atMost(order, Order::acquire), scope))[0];
  auto update = (operand.getType().isInteger() ? integerOps : floatOps)[int(kind)];
  return LLVM::AtomicRMWOp::create(b, update, pointer, operand, order, scope);
}

Value atomicInLlvm(ThreadBuilder &b, tile::AtomicOp op, Value pointer, Value predicate, Value value,
                   Value expected, std::array<StringRef, 3> scopes) {
  constexpr std::array orders = {Order::monotonic, Order::acquire, Order::release, Order::acq_rel};
  Order order = orders[int(op.getOrdering())];
  StringRef scope = scopes[int(op.getScope())];

  Value operand = onlyMoves(op) ? b.pack(value)[0] : value;
  Type type = operand.getType();
  unsigned bytes = tile::elementBytes(op);
  Value zero = b.constant(cast<TypedAttr>(b.getZeroAttr(type)));
  Value old = b.choose(predicate, zero, [&]() -> Value {
    if (op.getKind() == Load)
      return LLVM::LoadOp::create(b, type, pointer, bytes, false, false, false, false,
                                  atMost(order, Order::acquire), scope);
    if (op.getKind() != Store)
      return updateInLlvm(b, op.getKind(), pointer, operand, expected, order, scope);
    LLVM::StoreOp::create(b, operand, pointer, bytes, false, false, false,
                          atMost(order, Order::release), scope);
    return zero;
  });
  return onlyMoves(op) ? b.unpack(old, value.getType())[0] : old;
}

} // namespace heddle::thread
