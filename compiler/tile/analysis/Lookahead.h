// What a loop must compute to know the operands of an access some iterations early.
#pragma once

#include "compiler/tile/analysis/WriteOrder.h"

namespace heddle::tile {

struct Lookahead {
  /// Ops of the loop's body, in their order.
  SmallVector<Operation *> ops;
  /// The numbers of the carried values that they read and update.
  SmallVector<unsigned> carried;

  /// Whether each of its loads reads the same early as late.
  bool passes(const WriteOrder &order) const;
};

/// Nothing if the addresses or masks depend on work that cannot be repeated early. They may
/// depend on loads.
std::optional<Lookahead> findLookahead(scf::ForOp loop, ArrayRef<AccessInterface> accesses);
std::optional<Lookahead> findLookahead(scf::ForOp loop, ArrayRef<Value> values);

} // namespace heddle::tile
