#include "compiler/tile/transforms/ProgramOrder.h"

namespace heddle::tile {

using namespace arith;

Value ProgramOrder::number(int value) { return ConstantIntOp::create(b, value, 32); }
Value ProgramOrder::isBelow(Value x, Value y) {
  return CmpIOp::create(b, CmpIPredicate::ult, x, y);
}
Value ProgramOrder::isOdd(Value x) { return TruncIOp::create(b, b.getI1Type(), x); }
Value ProgramOrder::select(Value condition, Value yes, Value no) {
  return SelectOp::create(b, condition, yes, no);
}

Value ProgramOrder::placeIn(Value round) {
  return select(isOdd(round), apply<SubIOp>(apply<SubIOp>(blocks, number(1)), turn), turn);
}

ProgramOrder::ProgramOrder(ImplicitLocOpBuilder &b, ArrayRef<Value> grid,
                           std::optional<unsigned> unevenAxis)
    : b(b), grid(grid), axis(unevenAxis), blocks(NumProgramsOp::create(b, 0)),
      turn(ProgramIdOp::create(b, 0)) {
  programs = apply<MulIOp>(apply<MulIOp>(grid[0], grid[1]), grid[2]);
  Value dealt = programs, one = number(1), two = number(2);
  if (axis) {
    // Between two and four rounds are left for the last rows.
    Value length = grid[*axis], twice = apply<MulIOp>(blocks, two);
    Value doubleRounds = apply<SubIOp>(apply<MaxUIOp>(apply<DivUIOp>(programs, twice), one), one);
    pairedRows =
        apply<AndIOp>(apply<DivUIOp>(apply<MulIOp>(doubleRounds, twice), length), number(-2));
    lastRows =
        apply<SubIOp>(apply<MulIOp>(grid[(*axis + 1) % 3], grid[(*axis + 2) % 3]), pairedRows);
    dealt = apply<MulIOp>(lastRows, length);
    Value pairs = apply<ShRUIOp>(apply<MulIOp>(pairedRows, length), one);
    Value each = apply<DivUIOp>(pairs, blocks), extra = apply<RemUIOp>(pairs, blocks);
    Value hasExtra = isBelow(turn, extra);
    pairedRounds = apply<MulIOp>(select(hasExtra, apply<AddIOp>(each, one), each), two);
    // The blocks with a pair less take the longest of the rest.
    turn = apply<SubIOp>(select(hasExtra, apply<AddIOp>(turn, blocks), turn), extra);
  }
  Value whole = apply<DivUIOp>(dealt, blocks);
  Value left = apply<SubIOp>(dealt, apply<MulIOp>(whole, blocks));
  rounds = apply<AddIOp>(whole, ExtUIOp::create(b, b.getI32Type(), isBelow(placeIn(whole), left)));
  if (axis)
    rounds = apply<AddIOp>(rounds, pairedRounds);
}

std::pair<Value, Value> ProgramOrder::unevenPlaceIn(Value round) {
  Value one = number(1), length = grid[*axis], isPaired = isBelow(round, pairedRounds);
  Value pair =
      apply<AddIOp>(apply<MulIOp>(apply<ShRUIOp>(round, one), blocks), ProgramIdOp::create(b, 0));
  Value slot = apply<OrIOp>(apply<ShLIOp>(pair, one), apply<AndIOp>(round, one));
  Value later =
      apply<AddIOp>(apply<MulIOp>(apply<SubIOp>(round, pairedRounds), blocks), placeIn(round));
  // One division serves both parts.
  Value dividend = select(isPaired, slot, later), divisor = select(isPaired, length, lastRows);
  Value quotient = apply<DivUIOp>(dividend, divisor), rest = apply<RemUIOp>(dividend, divisor);
  Value step = select(isPaired, apply<ShRUIOp>(rest, one), quotient);
  return {select(apply<AndIOp>(isPaired, isOdd(rest)), step,
                 apply<SubIOp>(apply<SubIOp>(length, one), step)),
          select(isPaired, quotient, apply<AddIOp>(pairedRows, rest))};
}

std::array<Value, 3> ProgramOrder::idsIn(Value round) {
  std::array<Value, 3> ids;
  Value row;
  if (axis) {
    std::tie(ids[*axis], row) = unevenPlaceIn(round);
  } else {
    program = apply<AddIOp>(apply<MulIOp>(round, blocks), placeIn(round));
    ids[0] = apply<RemUIOp>(program, grid[0]);
    row = apply<DivUIOp>(program, grid[0]);
  }
  unsigned inner = axis.value_or(0) == 0 ? 1 : 0, outer = axis == 2U ? 1 : 2;
  ids[inner] = apply<RemUIOp>(row, grid[inner]);
  ids[outer] = apply<DivUIOp>(row, grid[inner]);
  return ids;
}

} // namespace heddle::tile
