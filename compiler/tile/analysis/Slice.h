// The part of a kernel that a producer must run for itself.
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
  SetVector<Value> values;

private:
  void addAlone(Operation *op);
};

} // namespace heddle::tile
