// A shared layout as TMA fills it, box by box, and as a warpgroup MMA reads it.
#pragma once

#include "compiler/layout/Layout.h"

namespace heddle {

struct Boxes {
  /// The dimensions that one box spans and its extent in each, the contiguous one first.
  llvm::SmallVector<std::pair<unsigned, int64_t>> sides;
  /// The width of a `panelLayout`'s panels, or 0 if nothing is permuted.
  int swizzleBytes = 0;

  int64_t elements() const { return llvm::product_of(llvm::make_second_range(sides), int64_t(1)); }
};

/// Nothing unless the layout is a row of like boxes, each with `inner` as its contiguous dimension.
std::optional<Boxes> cutIntoBoxes(const Layout &shared, const Shape &shape, unsigned inner,
                                  int elementBytes, int maxSide);

/// The panels of a `panelLayout`.
struct Panels {
  /// The dimension that is contiguous within a panel.
  unsigned major;
  int64_t bytes, bytesBetween;
};

/// Nothing unless each part of a matrix that one instruction may read lies in evenly spaced
/// panels. The matrix may be a slice, and narrower than a panel.
std::optional<Panels> findPanels(const Layout &shared, const Shape &shape, int elementBytes);

} // namespace heddle
