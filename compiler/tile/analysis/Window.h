// A block access as a window on one array that the host can describe: the copy engine's view.
//
// A matmul's `a + m * K + k` under `m < M` and `k < K - k0`, which advances by 64 in each trip t,
// is the window at (64 t, m0) on the array `a` with extents (K, M). A bound fixes its dimension's
// coordinate and extent. What is left of the address goes to the array's base if it is uniform,
// else to a dimension with no bound, else to an extra one, as a batch does.
#pragma once

#include "compiler/tile/analysis/Alignment.h"
#include "compiler/tile/analysis/Scalars.h"

namespace heddle::tile {

/// On a load: the dimensions whose elements past the modulus reach no result.
constexpr StringLiteral unusedWrapsAttr = "tile.unused_wraps";

struct Window {
  struct Dim {
    /// -1 for an extra dimension.
    int ofTile = -1;
    /// The stride is in bytes.
    Polynomial coordinate, stride;
    /// In the host code.
    Value extent;
  };

  /// Check `obstacle` next.
  Window(HostCode &host, const AlignmentAnalysis &alignment, AccessInterface access);

  /// Adds the conditions of the chip's copy engine, or an obstacle.
  void requireCopyEngine(const AlignmentAnalysis &alignment);
  /// Adds the condition that the two arrays share no byte.
  void requireApartFrom(Window &other);

  AccessInterface access;
  /// Its conditions are those under which the window is the access.
  Scalars scalars;
  /// Why there is no such window, or nothing.
  StringRef obstacle;
  Polynomial base;
  /// The contiguous one comes first.
  SmallVector<Dim> dims;

private:
  StringRef addTerm(const BlockDescription::Term &term, const AlignmentAnalysis &alignment,
                    SmallVectorImpl<BlockDescription::Bound> &bounds);
  StringRef applyBounds(Dim &dim, ArrayRef<BlockDescription::Bound> bounds);
  StringRef shareOutOffsets();
  StringRef describe(const AlignmentAnalysis &alignment);
  int64_t sideOf(const Dim &dim) {
    return dim.ofTile < 0 ? 1 : access.getTile().getDimSize(dim.ofTile);
  }
  Value endOnHost();
};

} // namespace heddle::tile
