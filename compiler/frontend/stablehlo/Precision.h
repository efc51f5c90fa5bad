// What the `precision` and the `algorithm` of a dot or a convolution ask for.
#pragma once

#include "compiler/frontend/arrays/Importer.h"
#include "compiler/tensor/ir/Array.h"

namespace heddle::frontend {

class DotAlgorithm {
public:
  explicit DotAlgorithm(const Source &op);

  /// The sums of the products that a formula gives the factors of.
  Array sum(Index shape, Index extents,
            function_ref<std::pair<Scalar, Scalar>(Index)> factors) const;
  /// The sums as the op's result.
  Array finish(Array sums) const;

  /// Some algorithms split each operand into narrow parts, and add up several products of those.
  bool splits() const { return !terms.empty(); }
  /// The part of operand 0 or 1 that each of those products takes, along a new first dimension.
  Array partsOf(Array operand, int side) const;

  Type sumType;

private:
  void readAlgorithm(const Source &op);
  /// One term of the sum, of `sumType`.
  Scalar multiply(Scalar x, Scalar y) const;

  ProgramBuilder &b;
  array::Precision precision = array::Precision::Default;
  /// What each operand is rounded to, and then the sum. Each may be null.
  std::array<Type, 2> operandTypes;
  Type accumulationType, resultType;
  /// For each product, the parts that it multiplies. Part 0 is the largest.
  SmallVector<std::array<int, 2>> terms;
};

} // namespace heddle::frontend
