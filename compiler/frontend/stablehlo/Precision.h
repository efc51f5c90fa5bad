// What the `precision` and the `algorithm` of a dot or a convolution ask for.
#pragma once

#include "compiler/frontend/stablehlo/Rules.h"

namespace heddle::frontend {

class DotAlgorithm {
public:
  explicit DotAlgorithm(Op op);

  /// The op's result, of this shape. It sums over further loops of these `extents`.
  Array sum(Index shape, Index extents, Operands operands) const;
  /// The accumulator as the op's result.
  Array finish(Array accumulator) const;

  /// Some algorithms split each operand into narrow parts, and add up several dots of those.
  bool splits() const { return !terms.empty(); }
  /// The part of operand 0 or 1 that each of those dots takes, along a new first dimension.
  Array partsOf(Array operand, int side) const;

  Type sumType;

private:
  void readAlgorithm(Op op);
  /// One term of the sum, of `sumType`.
  Scalar multiply(Scalar x, Scalar y) const;

  ProgramBuilder &b;
  array::Precision precision = array::Precision::Default;
  /// What each operand is rounded to, and then the sum. Each may be null.
  std::array<Type, 2> operandTypes;
  Type accumulationType, resultType;
  /// For each dot, the parts that it multiplies. Part 0 is the largest.
  SmallVector<std::array<int, 2>> terms;
};

} // namespace heddle::frontend
