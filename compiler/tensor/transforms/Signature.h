// A tensor program's parameters and results, as its caller sees them.
#pragma once

#include "compiler/plan/ir/Plan.h"

namespace heddle::fused {

/// Makes the `plan.func` for a function, and leaves the builder in it.
class Signature {
public:
  Signature(ImplicitLocOpBuilder &b, func::FuncOp function);

  Value parameterOf(BlockArgument argument) {
    return entry.getBody()->getArgument(argument.getArgNumber());
  }
  /// The runtime has checked those that the type fixes.
  SmallVector<Value> checkedSizes(BlockArgument argument);

  /// The memory for a result, which is the donor's if there is one.
  Value result(unsigned index, ValueRange sizes, BlockArgument donor);

private:
  SmallVector<Value> sizesAtRank(BlockArgument unranked, int64_t rank);
  void addExtents(unsigned index, ValueRange sizes, ArrayRef<int32_t> sources);

  ImplicitLocOpBuilder &b;
  func::FuncOp function;
  plan::FuncOp entry;
};

} // namespace heddle::fused
