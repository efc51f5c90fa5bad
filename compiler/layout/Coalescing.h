// Layouts that suit global memory, and what any other costs there.
#pragma once

#include "compiler/layout/Layout.h"

namespace heddle {

/// How many bits number the lanes of a warp, and the warps of a block.
struct ThreadBits {
  unsigned lanes, warps;
};

/// What is known of an access: along `dim`, aligned runs of `length` elements are adjacent in
/// memory, and one instruction may move up to `vector` of them.
struct Run {
  unsigned dim = 0;
  int64_t length = 1, vector = 1;
};

/// Hands `order`, from its front, to the lanes and then the warps. Registers take what is left.
Layout distributeInOrder(Bits all, ArrayRef<Bits> order, ThreadBits threads);

/// Gives each thread a vector of the run, and neighbouring lanes neighbouring vectors.
Layout coalescedLayout(const Shape &shape, Run run, ThreadBits threads);

/// The bits that tell apart the elements of the widest vector that `layout` allows.
Bits vectorBits(const Layout &layout, const Shape &shape, Run run);

/// One warp's instructions plus the 32-byte sectors that they touch, in the units of
/// `sharedAccessCost`.
int64_t globalAccessCost(const Layout &layout, const Shape &shape, Run run, int elementBytes);

} // namespace heddle
