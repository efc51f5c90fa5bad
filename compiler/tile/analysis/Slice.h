// The part of a kernel that must run early with a load: in a producer, or some iterations ahead.
// Upstream's `getBackwardSlice` does not follow one carried value from iteration to iteration.
#pragma once

#include "compiler/tile/analysis/WriteOrder.h"

namespace heddle::tile {

/// Some ops, and some of the values that control flow passes on.
struct Slice {
  /// Adds an op with the control flow around it, and all that those need.
  void add(Operation *op);
  /// Whether a producer's threads can run it apart from one another, however far ahead of the
  /// consumers.
  bool canRunAhead(const WriteOrder &order) const;
  bool hasTiles() const;

  SetVector<Operation *> ops;
  Worklist values;

private:
  void addAlone(Operation *op);
};

/// What a loop must compute to know the operands of an access some iterations early.
struct Lookahead {
  /// Ops of the loop's body, in their order.
  SmallVector<Operation *> ops;
  /// The numbers of the carried values that they read and update.
  SmallVector<unsigned> carried;

  /// Whether each of its loads reads the same early as late.
  bool passes(const WriteOrder &order) const;
};

/// Nothing if the values depend on work that cannot be repeated early. They may depend on loads.
std::optional<Lookahead> findLookahead(scf::ForOp loop, ValueRange values);

} // namespace heddle::tile
