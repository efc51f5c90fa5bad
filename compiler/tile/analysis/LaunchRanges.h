// Between which values the elements of an integer tile or scalar lie in one launch, as host code.
#pragma once

#include "compiler/tile/analysis/Alignment.h"
#include "compiler/tile/analysis/HostCode.h"

namespace heddle::tile {

/// Follows only values that are meant to stay at or above zero: what is made of parameters, program
/// ids, ranges and loop counters. `pid * 64 + arange(64)` lies between 0 and `64 * grid - 1`,
/// provided that the second fits its type.
class LaunchRanges {
public:
  /// Values of the host code. At a launch where `holds` is true, 0 <= low <= each element <= high.
  struct Range {
    Value low, high, holds;
  };

  LaunchRanges(HostCode &host, const AlignmentAnalysis &alignment)
      : host(host), alignment(alignment) {}

  /// Nothing if the value depends on memory, or if its range could hold at no launch.
  std::optional<Range> of(Value value);

private:
  std::optional<Range> measure(Value value);
  std::optional<Range> measureCounter(scf::ForOp loop);
  std::optional<Range> measureCarried(scf::ForOp loop, BlockArgument carried);
  std::optional<Range> measureBinary(Operation *op, Value left, Value right);
  std::optional<Range> either(Value a, Value b);

  Range between(Value low, Value high);
  Range sum(Range x, Range y);
  Range product(Range x, Range y);
  Range quotient(Range x, Range y);
  Value both(Value a, Value b) { return host.apply<arith::AndIOp>(a, b); }
  Value isAtMost(Value a, Value b) { return host.compare(arith::CmpIPredicate::sle, a, b); }

  HostCode &host;
  const AlignmentAnalysis &alignment;
  DenseMap<Value, std::optional<Range>> known;
};

} // namespace heddle::tile
