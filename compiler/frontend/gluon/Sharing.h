// How the blocks of a cluster share a tile. Each holds one box of it, and some may hold the same.
#pragma once

#include "compiler/frontend/gluon/Gluon.h"
#include "compiler/tile/ir/Tile.h"

namespace heddle::tt {

/// Dimensions count from the last, which is 0, so that a ring's stages change nothing.
struct Sharing {
  /// How far a block's box moves for one bit of its rank. Copies have zero in both fields.
  struct Step {
    unsigned dim = 0;
    int64_t distance = 0;
    bool operator==(const Step &) const = default;
  };
  SmallVector<Step, 3> steps;

  /// The bits of the rank that choose among copies, and those that move along a dimension.
  Bits copies() const;
  Bits along(unsigned dim) const;
  /// For each bit of the rank.
  BitList distancesAlong(unsigned dim) const;
  BitList elementsIn(const Shape &whole) const;
  /// From the whole tile's extents to a box's, and back.
  SmallVector<int64_t> partOf(ArrayRef<int64_t> whole) const;
  SmallVector<int64_t> wholeOf(ArrayRef<int64_t> part) const;
  /// Keeps only the steps along `dim`, which becomes `renamed`.
  Sharing only(unsigned dim, unsigned renamed) const;

  bool operator==(const Sharing &) const = default;
};

/// What a layout's CGA layout or its block bases say.
FailureOr<Sharing> readSharing(Location location, Attribute layout, ArrayRef<int64_t> extents,
                               int blocks);

} // namespace heddle::tt
