// A poll is a loop of atomic loads, which all of a program's threads leave together.
#include "compiler/frontend/triton/Patterns.h"

namespace heddle::tt {

namespace {

/// The least of a tile's unsigned integers.
Value leastOf(ImplicitLocOpBuilder &b, Value values) {
  RankedTensorType type = tile::tileOf(values);
  Value line = tile::ReshapeOp::create(b, type.clone({type.getNumElements()}), values);
  return tile::ExtractOp::create(b, type.getElementType(), reduceBy(b, "arith.minui", line, 0));
}

/// In nanoseconds. Each thread reads the clock, and they agree on one reading.
Value timeNow(ImplicitLocOpBuilder &b, Operation *at) {
  const Chip &chip = tile::chipOf(at);
  auto type = RankedTensorType::get({tile::numWarpsOf(at) * chip.warpSize}, b.getI64Type());
  Value any = constantLike(b, type, b.getI64IntegerAttr(0));
  tile::MapOp read = createMap(b, type, any, 1, [&](ValueRange) {
    return Results(LLVM::CallIntrinsicOp::create(b, b.getI64Type(),
                                                 b.getStringAttr("llvm.readsteadycounter"), {})
                       ->getResults());
  });
  Value ticks = leastOf(b, read.getResult(0));
  return arith::MulIOp::create(b, ticks, integersLike(b, ticks, chip.clockNanoseconds));
}

} // namespace

Value convert(const Site &site, AtomicPollOp op) {
  ImplicitLocOpBuilder &b = site.b;
  Value expected = asTile(b, site[op.getExpected()]), timeout = site[op.getTimeout()];
  Type flags = maskTypeFor(expected.getType());
  auto negate = [&](Value value) -> Value {
    return arith::XOrIOp::create(b, value, constantLike(b, value.getType(), b.getBoolAttr(true)));
  };
  Value start = timeout ? timeNow(b, op) : Value();
  auto loop = scf::WhileOp::create(b, flags, constantLike(b, flags, b.getBoolAttr(false)));
  {
    OpBuilder::InsertionGuard guard(b);
    Value seen = b.createBlock(&loop.getBefore(), {}, flags, b.getLoc())->getArgument(0);
    Value found = createAtomic(b, tile::AtomicKind::Load, op.getSem(), op.getScope(),
                               site[op.getPtr()], expected, negate(seen));
    Value matches = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, found, expected);
    seen = arith::OrIOp::create(b, seen, matches);
    Value goesOn = negate(leastOf(b, seen));
    if (timeout) {
      Value spent = arith::SubIOp::create(b, timeNow(b, op), start);
      goesOn = arith::AndIOp::create(
          b, goesOn, arith::CmpIOp::create(b, arith::CmpIPredicate::ult, spent, timeout));
    }
    scf::ConditionOp::create(b, goesOn, seen);
    scf::YieldOp::create(b, b.createBlock(&loop.getAfter(), {}, flags, b.getLoc())->getArguments());
  }
  return asResult(site, loop.getResult(0));
}

} // namespace heddle::tt
