#include "compiler/tile/analysis/WriteOrder.h"

#include "compiler/plan/ir/Plan.h"
#include "compiler/tile/analysis/Aliasing.h"

namespace heddle::tile {

using namespace arith;

WriteOrder::WriteOrder(Operation *scope)
    : ops(llvm::filter_to_vector(collectOps<Operation *>(scope), ordersLoads)) {}

SmallVector<Operation *> WriteOrder::before(Operation *place) const {
  return llvm::filter_to_vector(ops, [&](Operation *op) { return mayPrecede(op, place); });
}

bool WriteOrder::letsPass(LoadOp load, Operation *place) const {
  return !load.getIsVolatile() && llvm::all_of(ops, [&](Operation *op) {
    return (onlyWrites(op) && load->hasAttr(apartAttr)) || !mayPrecede(op, place);
  });
}

bool onlyWrites(Operation *op) {
  return isa<StoreOp, TmaStoreOp>(op) || (isa<AtomicOp>(op) && op->use_empty()) ||
         (isa<BarrierOp>(op) && op->hasAttr(apartAttr));
}

namespace {

/// Host code for the bytes that an access's tiles span, masked or not.
struct Span {
  Value begin, end;
  /// What a relative span leaves out of its address.
  Polynomial origin;
};

bool isFixedInProgram(Value atom) {
  Operation *owner = atom.getParentBlock()->getParentOp();
  return !isa<LoopLikeOpInterface>(owner) && !loopAround(owner);
}

/// A relative span starts from what differs between programs, and is right only modulo 2^32.
std::optional<Span> spanOf(Scalars &scalars, AccessInterface access, bool isRelative) {
  HostCode &host = scalars.host;
  auto op = access.getAddress().getDefiningOp<BlockOp>();
  if (!op)
    return std::nullopt;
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
    if (!isRelative && elementBytes(term.start) < 8 &&
        !(scalars.requireInt32(first) && scalars.requireInt32(first + further)))
      return std::nullopt;
    address += first * bytes;
    reach += further * bytes;
  }
  Polynomial base = scalars.uniformPart(address), origin;
  address -= base;
  if (isRelative)
    origin = address.partWhere([&](unsigned n) { return isFixedInProgram(scalars.atom(n)); });
  std::optional<Scalars::Range> low = scalars.rangeOf(address - origin),
                                high = scalars.rangeOf(address - origin + reach);
  if (!low || !high)
    return std::nullopt;
  return Span{host.apply<AddIOp>(scalars.onHost(base), low->low),
              host.apply<AddIOp>(scalars.onHost(base), high->high), origin};
}

/// Null if the host cannot know the spans.
Value testDisjoint(HostCode &host, AccessInterface x, AccessInterface y, bool isRelative) {
  Scalars scalars(host);
  std::optional<Span> one = spanOf(scalars, x, isRelative),
                      other = one ? spanOf(scalars, y, isRelative) : std::nullopt;
  if (!one || !other || one->origin != other->origin)
    return {};
  auto ordered = [&](Value low, Value high) { return host.compare(CmpIPredicate::sle, low, high); };
  auto minus = [&](Value from, Value amount) { return host.apply<SubIOp>(from, amount); };
  Value holds;
  if (isRelative) {
    Value distance = host.apply<AndIOp>(minus(other->begin, one->begin), host.constant(UINT32_MAX));
    holds = host.apply<AndIOp>(
        ordered(minus(one->end, one->begin), distance),
        ordered(minus(other->end, other->begin), minus(host.constant(int64_t(1) << 32), distance)));
  } else {
    holds = host.apply<OrIOp>(ordered(one->end, other->begin), ordered(other->end, one->begin));
  }
  for (Value condition : SetVector<Value>(llvm::from_range, scalars.conditions()))
    holds = host.apply<AndIOp>(condition, holds);
  return holds;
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
  // Views of one tensor may still keep their distance, wherever a sequence starts.
  for (bool isRelative : {false, true})
    if (Value disjoint = testDisjoint(host, x, y, isRelative))
      return host.apply<OrIOp>(apart, disjoint);
  return apart;
}

} // namespace heddle::tile
