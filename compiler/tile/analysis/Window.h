// A block access as TMA sees it: a tensor map that depends only on the strides, and coordinates
// that the kernel computes. So the base, the offsets and the bounds may all come from memory.
//
// The map starts at the *anchor*, which is one of the kernel's arrays. After the tile's own
// dimensions it has two more, with strides of 2^4 and 2^34 bytes, whose coordinates spell out any
// distance from there. Every dimension is 2^30 long. To show only 40 rows, the kernel starts 40
// rows before the map's end, and takes that many rows off the address. The hardware's bounds check
// then hides the rest. Only a dimension with both a lower and an upper bound needs its true extent,
// which the host must then know.
#pragma once

#include "compiler/tile/analysis/Alignment.h"
#include "compiler/tile/analysis/Scalars.h"

namespace heddle::tile {

/// On a load: the dimensions whose elements past the modulus reach no result.
constexpr StringLiteral unusedWrapsAttr = "tile.unused_wraps";

struct Window {
  using Bound = BlockDescription::Bound;

  /// A dimension of the tile that is longer than one.
  struct Dim {
    unsigned ofTile;
    int64_t side;
    SmallVector<Bound, 1> uppers;
    std::optional<Bound> lower;
    /// In the host code. The stride is in bytes.
    Value stride, extent;
    /// The extent is the distance between the bounds.
    bool isTrue = false;
    /// The upper bound may cut a vector, at a place that the extent has room for.
    bool isRagged = false;
    /// Some of its stride belongs to a 32-bit term.
    bool isNarrow = false;
  };

  /// Of the two dimensions that hold the address.
  static constexpr std::array<int64_t, 2> addressStrides = {int64_t(1) << 4, int64_t(1) << 34};
  static constexpr int64_t openExtent = 1 << 30;

  /// Check `obstacle` next.
  Window(HostCode &host, const AlignmentAnalysis &alignment, AccessInterface access);

  AccessInterface access;
  /// A pointer parameter. For a box that is hidden whole, the hardware reads at the map's start.
  Value anchor;
  /// Its conditions are those under which the map can be made.
  Scalars scalars;
  /// Why there is no such window, or nothing.
  StringRef obstacle;
  /// The contiguous one comes first.
  SmallVector<Dim> dims;
  /// Those of the other dimensions, which hide the whole tile or nothing.
  SmallVector<Bound> wholeBounds;

  bool hasUnusedWrap(const BlockDescription::Axis &axis) const;

  const AlignmentAnalysis &alignment;

private:
  StringRef describe();
  StringRef addAxis(const BlockDescription::Axis &axis);
  StringRef addBound(const Bound &bound);
  StringRef chooseExtent(Dim &dim);
  StringRef requireAlignment(const BlockDescription &block);
  bool requireMultiple(const Polynomial &value, int64_t powerOfTwo);
  bool isAligned() const;
};

} // namespace heddle::tile
