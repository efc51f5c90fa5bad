// Between which values the elements of an integer tile or scalar lie.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

/// One pass in program order, by upstream's `InferIntRangeInterface`. A carried value may be
/// anything. `IntegerRangeAnalysis` solves a finished function, but this must follow ops as they
/// are built.
class RangeAnalysis {
public:
  /// Ops come in pre-order. Returns whether this one computes an integer from integers.
  bool visit(Operation *op);
  ConstantIntRanges of(Value value) const;
  /// For a value that a caller has made. What is known already stands.
  void note(Value value, const ConstantIntRanges &range) { ranges.try_emplace(value, range); }

  static ConstantIntRanges upTo(unsigned width, int64_t last) {
    return ConstantIntRanges::fromUnsigned(APInt(width, 0), APInt(width, last));
  }

private:
  DenseMap<Value, ConstantIntRanges> ranges;
};

} // namespace heddle::tile
