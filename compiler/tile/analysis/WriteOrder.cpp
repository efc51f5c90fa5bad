#include "compiler/tile/analysis/WriteOrder.h"

#include "compiler/plan/ir/Plan.h"
#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/ir/Channel.h"

namespace heddle::tile {

using namespace arith;

WriteOrder::WriteOrder(Operation *scope) {
  scope->walk([&](Operation *op) {
    if (ordersLoads(op))
      ops.push_back(op);
  });
}

SmallVector<Operation *> WriteOrder::before(Operation *place) const {
  return llvm::filter_to_vector(ops, [&](Operation *op) { return mayPrecede(op, place); });
}

bool WriteOrder::letsPass(LoadOp load, Operation *place) const {
  return !load.getIsVolatile() && llvm::all_of(ops, [&](Operation *op) {
    return (onlyWrites(op) && load->hasAttr(apartAttr)) || !mayPrecede(op, place);
  });
}

bool onlyWrites(Operation *op) {
  return isa<StoreOp, BulkStoreOp>(op) || (isa<AtomicOp>(op) && op->use_empty()) ||
         (isa<BarrierOp>(op) && op->hasAttr(apartAttr));
}

namespace {

/// Host code for the bytes that an access's tiles span, masked or not.
struct Span {
  Value begin, end, holds;
};

std::optional<Span> spanOf(HostCode &host, AccessInterface access) {
  auto op = access.getAddress().getDefiningOp<BlockOp>();
  if (!op)
    return std::nullopt;
  Scalars scalars(host);
  BlockDescription block = op.describe();
  int bytes = elementBytes(access.getTile());
  Polynomial address = scalars.modular(block.base), reach = bytes;
  for (const auto &term : block.terms) {
    Polynomial first = scalars.modular(term.start), further;
    for (const auto &axis : term.axes) {
      Polynomial stride = scalars.modular(axis.stride), last = shapeOf(op).extent(axis.dim) - 1;
      Polynomial offset = scalars.modular(axis.offset);
      // A remainder of a natural number lies between zero and that number.
      if (axis.modulus && !scalars.requireInt32(last += offset, /*natural=*/true))
        return std::nullopt;
      if (!scalars.requireInt32(stride, /*natural=*/true) ||
          (axis.modulus && !scalars.requireInt32(std::exchange(offset, 0), /*natural=*/true)))
        return std::nullopt;
      first += offset * stride;
      further += last * stride;
    }
    if (elementBytes(term.start) < 8 &&
        !(scalars.requireInt32(first) && scalars.requireInt32(first + further)))
      return std::nullopt;
    address += first * bytes;
    reach += further * bytes;
  }
  Polynomial base = scalars.uniformPart(address);
  std::optional<Scalars::Range> low = scalars.rangeOf(address - base),
                                high = scalars.rangeOf(address - base + reach);
  if (!low || !high)
    return std::nullopt;
  Span span{host.apply<AddIOp>(scalars.onHost(base), low->low),
            host.apply<AddIOp>(scalars.onHost(base), high->high), host.truth()};
  for (Value condition : SetVector<Value>(llvm::from_range, scalars.conditions()))
    span.holds = host.apply<AndIOp>(condition, span.holds);
  return span;
}

} // namespace

Value testApart(HostCode &host, AccessInterface x, AccessInterface y) {
  Origins ofX = originsOf(x.getAddress()), ofY = originsOf(y.getAddress());
  if (ofX.mayShare(ofY))
    return {};
  Value apart = host.truth();
  for (Value first : ofX.parameters)
    for (Value second : ofY.parameters)
      apart = host.apply<AndIOp>(
          host.apply<plan::ApartOp>(host.parameter(first), host.parameter(second)), apart);
  std::optional<Span> one = spanOf(host, x), other = one ? spanOf(host, y) : std::nullopt;
  if (!one || !other)
    return apart;
  Value disjoint = host.apply<OrIOp>(host.compare(CmpIPredicate::sle, one->end, other->begin),
                                     host.compare(CmpIPredicate::sle, other->end, one->begin));
  return host.apply<OrIOp>(
      apart, host.apply<AndIOp>(disjoint, host.apply<AndIOp>(one->holds, other->holds)));
}

} // namespace heddle::tile
