// What the host can work out about a kernel before it launches it.
#pragma once

#include "compiler/tile/analysis/Ranges.h"

namespace heddle::tile {

/// Which of a kernel's scalars are *uniform*: integer arithmetic on its parameters and its grid's
/// extents. Those are the same throughout a launch.
class Uniformity {
public:
  bool operator()(Value value);

private:
  DenseMap<Value, bool> known;
};

/// Host code that takes the kernel's parameters, then the grid's extents as i64.
class HostCode {
public:
  explicit HostCode(func::FuncOp kernel);

  /// A uniform value of the kernel, extended to i64 by its sign.
  Value valueOf(Value uniform);
  Value gridExtent(unsigned axis) { return block.getArguments().take_back(3)[axis]; }
  Value constant(int64_t value) { return unique(arith::ConstantIntOp::create(b, value, 64)); }
  Value truth() { return unique(arith::ConstantIntOp::create(b, 1, 1)); }
  /// A parameter of the kernel, in its own type.
  Value parameter(Value ofKernel) const { return fromKernel.lookup(ofKernel); }
  template <typename Op>
  Value apply(Value x, Value y) {
    return unique(b.createOrFold<Op>(x, y));
  }
  Value compare(arith::CmpIPredicate predicate, Value x, Value y) {
    return unique(b.createOrFold<arith::CmpIOp>(predicate, x, y));
  }

  Value isMultiple(Value value, int64_t powerOfTwo) {
    Value rest = apply<arith::AndIOp>(value, constant(powerOfTwo - 1));
    return compare(arith::CmpIPredicate::eq, rest, constant(0));
  }

  /// Copies the code that `results` need to a launch, and returns them there.
  SmallVector<Value> copyTo(ImplicitLocOpBuilder &site, ValueRange arguments, ValueRange results);

  Uniformity isUniform;

private:
  Value copyOf(Value uniform);
  /// Equal expressions are one value, so that a condition is tested once, and one that the types
  /// decide is not tested at all.
  Value unique(Value value);

  Block block;
  ImplicitLocOpBuilder b;
  IRMapping fromKernel;
  std::map<SmallVector<const void *, 4>, Value> expressions;
  RangeAnalysis ranges;
};

} // namespace heddle::tile
