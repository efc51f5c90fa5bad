// The elements of tiles that are computed from constants and iotas alone.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

class KnownTiles {
public:
  /// In row-major order. It is empty unless every step on the way is a natural number of 31 bits.
  ArrayRef<int64_t> elementsOf(Value value);

private:
  std::vector<int64_t> compute(Operation *op, size_t count);

  DenseMap<Value, std::vector<int64_t>> known;
};

} // namespace heddle::tile
