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
struct ProgramOrder {
  /// Builds the loop before `place`. Its body only computes the ids.
  ProgramOrder(Operation *place, ArrayRef<Value> grid, std::optional<unsigned> unevenAxis);

  scf::ForOp loop;
  std::array<Value, 3> ids;
  /// How many programs there are, and if their work is even, the number of this round's.
  Value programs, program;
};

} // namespace heddle::tile
