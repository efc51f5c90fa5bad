// A shared layout as the copy engine fills it: box by box.
#pragma once

#include "compiler/layout/Layout.h"

#include <optional>

namespace heddle {

struct Boxes {
  /// The dimensions that one box spans and its extent in each, the contiguous one first.
  llvm::SmallVector<std::pair<unsigned, int64_t>> sides;
  /// The width of a `panelLayout`'s panels, or 0 if nothing is permuted.
  int swizzleBytes = 0;

  int64_t elements() const;
};

/// Nothing unless the layout is a row of like boxes, each with `inner` as its contiguous dimension.
std::optional<Boxes> cutIntoBoxes(const Layout &shared, const Shape &shape, unsigned inner,
                                  int elementBytes, int maxSide);

} // namespace heddle
