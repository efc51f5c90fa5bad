#include "compiler/tile/transforms/ProgramOrder.h"

namespace heddle::tile {

namespace {

using namespace arith;

/// An unsigned scalar of the kernel, whose operators build ops.
struct Number {
  template <typename Op>
  Number apply(auto... others) const {
    return {b, Op::create(*b, value, others.value...)};
  }
  Number operator+(Number other) const { return apply<AddIOp>(other); }
  Number operator-(Number other) const { return apply<SubIOp>(other); }
  Number operator*(Number other) const { return apply<MulIOp>(other); }
  Number operator/(Number other) const { return apply<DivUIOp>(other); }
  Number operator%(Number other) const { return apply<RemUIOp>(other); }
  Number operator&(Number other) const { return apply<AndIOp>(other); }
  Number operator|(Number other) const { return apply<OrIOp>(other); }
  Number operator<<(Number other) const { return apply<ShLIOp>(other); }
  Number operator>>(Number other) const { return apply<ShRUIOp>(other); }
  Number operator<(Number other) const {
    return {b, CmpIOp::create(*b, CmpIPredicate::ult, value, other.value)};
  }
  Number isOdd() const { return {b, TruncIOp::create(*b, b->getI1Type(), value)}; }

  ImplicitLocOpBuilder *b = nullptr;
  Value value;
};

Number where(Number test, Number yes, Number no) { return test.apply<SelectOp>(yes, no); }

} // namespace

ProgramOrder::ProgramOrder(Operation *place, ArrayRef<Value> grid, std::optional<unsigned> axis) {
  ImplicitLocOpBuilder b(place->getLoc(), place);
  auto number = [&](int value) { return Number{&b, ConstantIntOp::create(b, value, 32)}; };
  auto extent = [&](unsigned dim) { return Number{&b, grid[dim % 3]}; };
  // `turn` is this block's number among those that go back and forth over the `dealt` programs.
  Number blocks{&b, NumProgramsOp::create(b, 0)}, turn{&b, ProgramIdOp::create(b, 0)};
  Number dealt = extent(0) * extent(1) * extent(2), one = number(1), two = number(2);
  programs = dealt.value;
  auto placeIn = [&](Number round) { return where(round.isOdd(), blocks - one - turn, turn); };

  Number length = extent(axis.value_or(0)), pairedRows, pairedRounds, lastRows;
  if (axis) {
    // Between two and four rounds are left for the last rows.
    Number twice = blocks * two, doubleRounds = (dealt / twice).apply<MaxUIOp>(one) - one;
    pairedRows = (doubleRounds * twice / length) & number(-2);
    lastRows = extent(*axis + 1) * extent(*axis + 2) - pairedRows;
    dealt = lastRows * length;
    Number pairs = (pairedRows * length) >> one;
    Number each = pairs / blocks, extra = pairs % blocks, hasExtra = turn < extra;
    pairedRounds = where(hasExtra, each + one, each) * two;
    // The blocks with a pair less take the longest of the rest.
    turn = where(hasExtra, turn + blocks, turn) - extra;
  }
  Number whole = dealt / blocks, left = dealt - whole * blocks;
  Number rounds =
      whole + Number{&b, ExtUIOp::create(b, b.getI32Type(), (placeIn(whole) < left).value)};
  loop = scf::ForOp::create(b, number(0).value, (axis ? rounds + pairedRounds : rounds).value,
                            one.value);

  b.setInsertionPointToStart(loop.getBody());
  Number round{&b, loop.getInductionVar()}, row;
  if (axis) {
    Number isPaired = round < pairedRounds;
    Number pair = (round >> one) * blocks + Number{&b, ProgramIdOp::create(b, 0)};
    Number slot = (pair << one) | (round & one);
    Number later = (round - pairedRounds) * blocks + placeIn(round);
    // One division serves both parts.
    Number dividend = where(isPaired, slot, later), divisor = where(isPaired, length, lastRows);
    Number quotient = dividend / divisor, rest = dividend % divisor;
    Number step = where(isPaired, rest >> one, quotient);
    ids[*axis] = where(isPaired & rest.isOdd(), step, length - one - step).value;
    row = where(isPaired, quotient, pairedRows + rest);
  } else {
    Number own = round * blocks + placeIn(round);
    program = own.value;
    ids[0] = (own % length).value;
    row = own / length;
  }
  unsigned inner = axis.value_or(0) == 0 ? 1 : 0, outer = axis == 2U ? 1 : 2;
  ids[inner] = (row % extent(inner)).value;
  ids[outer] = (row / extent(inner)).value;
}

} // namespace heddle::tile
