#include "compiler/backend/Atomics.h"

namespace heddle::backend {

using enum tile::AtomicKind;

bool onlyMoves(tile::AtomicOp op) {
  return llvm::is_contained({Exchange, Cas, Load, Store}, op.getKind());
}

bool isAtomicDefined(tile::AtomicOp op) {
  Type type = op.getType().getElementType();
  bool isReal = isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type);
  return !type.isInteger(1) &&
         (onlyMoves(op) || type.isInteger() || (isReal && op.getKind() >= Add));
}

Value atomicInLlvm(thread::ThreadBuilder &b, tile::AtomicOp op, Value pointer, Value predicate,
                   Value value, Value expected, std::array<StringRef, 3> scopes) {
  using enum LLVM::AtomicBinOp;
  using Order = LLVM::AtomicOrdering;
  constexpr std::array integerOps = {_and, _or, _xor, add, max, min, umax, umin, xchg};
  constexpr std::array floatOps = {xchg, xchg, xchg, fadd, fmax, fmin, fmax, fmin, xchg};
  constexpr std::array orders = {Order::monotonic, Order::acquire, Order::release, Order::acq_rel};
  Order order = orders[int(op.getOrdering())];
  auto atMost = [&](Order side) {
    return order == side || order == Order::acq_rel ? side : Order::monotonic;
  };
  StringRef scope = scopes[int(op.getScope())];

  Value operand = onlyMoves(op) ? b.pack(value)[0] : value;
  Type type = operand.getType();
  unsigned bytes = tile::elementBytes(op);
  Value zero = b.constant(cast<TypedAttr>(b.getZeroAttr(type)));
  Value old = b.choose(predicate, zero, [&]() -> Value {
    if (op.getKind() == Load)
      return LLVM::LoadOp::create(b, type, pointer, bytes, false, false, false, false,
                                  atMost(Order::acquire), scope);
    if (op.getKind() == Store) {
      LLVM::StoreOp::create(b, operand, pointer, bytes, false, false, false, atMost(Order::release),
                            scope);
      return zero;
    }
    if (expected)
      return LLVM::ExtractValueOp::create(
          b,
          LLVM::AtomicCmpXchgOp::create(b, pointer, b.pack(expected)[0], operand, order,
                                        atMost(Order::acquire), scope),
          0);
    auto kind = (type.isInteger() ? integerOps : floatOps)[int(op.getKind())];
    return LLVM::AtomicRMWOp::create(b, kind, pointer, operand, order, scope);
  });
  return onlyMoves(op) ? b.unpack(old, value.getType())[0] : old;
}

} // namespace heddle::backend
