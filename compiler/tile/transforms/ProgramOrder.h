// Which programs a persistent block runs, and in what order. Each block works that out for itself.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

/// In round r of a grid of G blocks, block b takes program r G + b, or r G + G - 1 - b if r is odd.
///
/// Where the work changes along one axis of the grid, as in causal attention, that can leave a
/// block with twice its share. So the programs of a *row* along that axis go in pairs, the first
/// with the last, which are equal in work and share their operands. The last few rows go longest
/// first, back and forth, to fill what the pairs have left uneven.
class ProgramOrder {
public:
  ProgramOrder(ImplicitLocOpBuilder &b, ArrayRef<Value> grid, std::optional<unsigned> unevenAxis);

  /// Builds the ids of this block's program in a round, and sets `program`.
  std::array<Value, 3> idsIn(Value round);

  /// How many this block runs, and how many there are.
  Value rounds, programs;
  /// The program's number, if the work is even.
  Value program;

private:
  template <typename Op>
  Value apply(Value x, Value y) {
    return Op::create(b, x, y);
  }
  Value number(int value);
  Value isBelow(Value x, Value y);
  Value isOdd(Value x);
  Value select(Value condition, Value yes, Value no);
  Value placeIn(Value round);
  /// The position along the uneven axis, and the row.
  std::pair<Value, Value> unevenPlaceIn(Value round);

  ImplicitLocOpBuilder &b;
  ArrayRef<Value> grid;
  std::optional<unsigned> axis;
  /// `turn` is this block's number among those that go back and forth.
  Value blocks, turn;
  Value pairedRows, pairedRounds, lastRows;
};

} // namespace heddle::tile
