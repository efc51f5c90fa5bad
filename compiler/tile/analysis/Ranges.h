// Between which values the elements of an integer tile or scalar lie.
#pragma once

#include "compiler/tile/ir/Tile.h"

#include "mlir/Interfaces/InferIntRangeInterface.h"

namespace heddle::tile {

/// One pass in program order, in which a carried value may be anything. Upstream's ops say what
/// they make of their operands' ranges.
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
