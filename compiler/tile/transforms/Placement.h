// The kernel's code for a window's coordinates, in the arithmetic that the source's pointers had.
//
// One thread runs it, at about ten cycles an instruction, so a loop must repeat little of it. Where
// every index moves by the same step in each iteration, the coordinates are placed once before the
// loop, for all its iterations, and the loop only adds the steps.
#pragma once

#include "compiler/tile/analysis/Window.h"

namespace heddle::tile {

struct Placement {
  /// For each of the window's dimensions, by its number in the tile.
  DenseMap<unsigned, Value> coordinates;
  std::array<Value, 2> address;
  /// False where an index wraps inside the tile. Null if none can.
  Value fits;
};

Placement place(ImplicitLocOpBuilder &b, const Window &window);

} // namespace heddle::tile
