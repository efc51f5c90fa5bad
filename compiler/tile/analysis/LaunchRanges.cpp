#include "compiler/tile/analysis/LaunchRanges.h"

#include "compiler/tile/ir/Explicit.h"

namespace heddle::tile {

using namespace arith;
using Range = LaunchRanges::Range;

/// The host computes in 64 bits, where two of these have a sum.
constexpr int64_t maxWide = INT64_MAX / 2;

std::optional<Range> LaunchRanges::of(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Type type = getElementTypeOrSelf(value);
  std::optional<Range> range =
      type.isInteger(32) || type.isInteger(64) ? measure(value) : std::nullopt;
  if (range) {
    Value most = host.constant(type.isInteger(32) ? INT32_MAX : maxWide);
    range->holds = both(isAtMost(range->high, most), range->holds);
  }
  return known[value] = range && !isAllZeroBits(range->holds) ? range : std::nullopt;
}

Range LaunchRanges::between(Value low, Value high) {
  return {low, high, isAtMost(host.constant(0), low)};
}

Range LaunchRanges::sum(Range x, Range y) {
  return {host.apply<AddIOp>(x.low, y.low), host.apply<AddIOp>(x.high, y.high),
          both(x.holds, y.holds)};
}

Range LaunchRanges::product(Range x, Range y) {
  Value most = host.constant(INT32_MAX);
  Value fits = both(isAtMost(x.high, most), isAtMost(y.high, most));
  return {host.apply<MulIOp>(x.low, y.low), host.apply<MulIOp>(x.high, y.high),
          both(fits, both(x.holds, y.holds))};
}

Range LaunchRanges::quotient(Range x, Range y) {
  Value one = host.constant(1);
  auto divide = [&](Value a, Value b) {
    return isAllZeroBits(a) ? a : host.apply<DivSIOp>(a, host.apply<MaxSIOp>(b, one));
  };
  return {divide(x.low, y.high), divide(x.high, y.low),
          both(isAtMost(one, y.low), both(x.holds, y.holds))};
}

std::optional<Range> LaunchRanges::either(Value a, Value b) {
  std::optional<Range> x = of(a), y = of(b);
  if (!x || !y)
    return std::nullopt;
  return Range{host.apply<MinSIOp>(x->low, y->low), host.apply<MaxSIOp>(x->high, y->high),
               both(x->holds, y->holds)};
}

std::optional<Range> LaunchRanges::measure(Value value) {
  APInt number;
  if (bool isConstant = matchPattern(value, m_ConstantInt(&number));
      isConstant || host.isUniform(value)) {
    Value only = isConstant ? host.constant(number.getSExtValue()) : host.valueOf(value);
    return between(only, only);
  }
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
    if (!loop)
      return std::nullopt;
    return value == loop.getInductionVar() ? measureCounter(loop) : measureCarried(loop, argument);
  }
  Operation *op = value.getDefiningOp();
  unsigned index = cast<OpResult>(value).getResultNumber();
  Value zero = host.constant(0);
  return TypeSwitch<Operation *, std::optional<Range>>(op)
      .Case([&](ProgramIdOp id) {
        return between(zero, host.apply<SubIOp>(host.gridExtent(id.getAxis()), host.constant(1)));
      })
      .Case(
          [&](IotaOp) { return between(zero, host.constant(tileOf(value).getNumElements() - 1)); })
      .Case<SplatOp, ReshapeOp, BroadcastOp, TransposeOp, AssumeOp, HoldOp, ConvertLayoutOp,
            ExtSIOp, ExtUIOp, TruncIOp>([&](auto) { return of(op->getOperand(0)); })
      .Case([&](SelectOp select) { return either(select.getTrueValue(), select.getFalseValue()); })
      .Case([&](scf::IfOp branch) {
        return either(branch.thenYield().getOperand(index), branch.elseYield().getOperand(index));
      })
      .Case([&](scf::ForOp loop) { return of(loop.getRegionIterArg(index)); })
      .Case<AddIOp, SubIOp, MulIOp, DivSIOp, DivUIOp, RemSIOp, RemUIOp, ShLIOp, ShRSIOp, ShRUIOp,
            AndIOp, OrIOp, XOrIOp, MinSIOp, MinUIOp, MaxSIOp, MaxUIOp>(
          [&](auto binary) { return measureBinary(op, binary.getLhs(), binary.getRhs()); })
      .Default([](Operation *) { return std::nullopt; });
}

std::optional<Range> LaunchRanges::measureCounter(scf::ForOp loop) {
  std::optional<Range> first = of(loop.getLowerBound()), end = of(loop.getUpperBound());
  if (!first || (!end && (loop.getUnsignedCmp() || elementBytes(loop.getStep()) != 4)))
    return std::nullopt;
  // Whatever the end, the counter stays below it, and so within its type.
  if (!end)
    return Range{first->low,
                 host.constant(INT32_MAX & -alignment.divisibilityOf(loop.getInductionVar())),
                 first->holds};
  Value last = host.apply<SubIOp>(end->high, host.constant(1));
  return Range{first->low, host.apply<MaxSIOp>(last, first->low), both(first->holds, end->holds)};
}

/// A value to which each iteration adds the same amount. The range covers the loop's result too.
std::optional<Range> LaunchRanges::measureCarried(scf::ForOp loop, BlockArgument carried) {
  auto add = loop.getTiedLoopYieldedValue(carried)->get().getDefiningOp<AddIOp>();
  if (!add || !llvm::is_contained(add->getOperands(), carried))
    return std::nullopt;
  Value added = add.getLhs() == carried ? add.getRhs() : add.getLhs();
  if (auto splat = added.getDefiningOp<SplatOp>())
    added = splat.getScalar();
  if (!loop.isDefinedOutsideOfLoop(added) && !host.isUniform(added))
    return std::nullopt;
  std::optional<Range> first = of(loop.getTiedLoopInit(carried)->get()), amount = of(added),
                       counter = of(loop.getInductionVar()), step = of(loop.getStep());
  if (!first || !amount || !counter || !step)
    return std::nullopt;
  Range iterations = quotient({host.constant(0), counter->high, counter->holds}, *step);
  iterations.high = host.apply<AddIOp>(iterations.high, host.constant(1));
  return sum(*first, product(iterations, *amount));
}

std::optional<Range> LaunchRanges::measureBinary(Operation *op, Value left, Value right) {
  std::optional<Range> x = of(left), y = of(right);
  Value zero = host.constant(0);
  // A remainder has its dividend's sign, and one operand of an `and` is enough to bound it.
  if (isa<RemSIOp, RemUIOp>(op) && x && y && y->low == y->high) {
    Value last = host.apply<SubIOp>(y->high, host.constant(1));
    return Range{zero, host.apply<MinUIOp>(x->high, last), both(x->holds, y->holds)};
  }
  if (isa<AndIOp>(op) && y)
    return Range{zero, y->high, y->holds};
  if (isa<RemSIOp, RemUIOp, AndIOp>(op) && x)
    return Range{zero, x->high, x->holds};
  if (!x || !y)
    return std::nullopt;

  // A range that only its type bounds has room for a small constant, and for no launch's numbers.
  auto isOpen = [&](const Range &range, const Range &other) {
    return elementBytes(left) == 4 && getConstantIntValue(range.high) > INT32_MAX / 2 &&
           !getConstantIntValue(other.high);
  };
  if (isa<AddIOp, MulIOp>(op) && (isOpen(*x, *y) || isOpen(*y, *x)))
    return std::nullopt;
  if (isa<ShLIOp, ShRSIOp, ShRUIOp>(op)) {
    Value one = host.constant(1), most = host.constant(30);
    auto power = [&](Value n) { return host.apply<ShLIOp>(one, host.apply<MinUIOp>(n, most)); };
    y = {power(y->low), power(y->high), both(isAtMost(y->high, most), y->holds)};
  }
  if (isa<MulIOp, ShLIOp>(op))
    return product(*x, *y);
  if (isa<DivSIOp, DivUIOp, ShRSIOp, ShRUIOp>(op))
    return quotient(*x, *y);
  if (isa<AddIOp>(op))
    return sum(*x, *y);
  Value holds = both(x->holds, y->holds);
  if (isa<OrIOp, XOrIOp>(op))
    return Range{zero, host.apply<AddIOp>(x->high, y->high), holds};
  if (isa<MinSIOp, MinUIOp>(op))
    return Range{host.apply<MinSIOp>(x->low, y->low), host.apply<MinSIOp>(x->high, y->high), holds};
  if (isa<MaxSIOp, MaxUIOp>(op))
    return Range{host.apply<MaxSIOp>(x->low, y->low), host.apply<MaxSIOp>(x->high, y->high), holds};
  // `count - index` is what is left of something, but `index - shift` is meant to go below zero.
  if (x->low != x->high)
    return std::nullopt;
  Range rest = between(host.apply<SubIOp>(x->low, y->high), host.apply<SubIOp>(x->high, y->low));
  return Range{rest.low, rest.high, both(rest.holds, holds)};
}

} // namespace heddle::tile
