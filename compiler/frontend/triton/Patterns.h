// The conversion of each `tt` op.
#pragma once

#include "compiler/frontend/triton/Triton.h"
#include "compiler/tile/ir/Tile.h"

namespace heddle::tt {

/// What one op's conversion works with.
struct Site {
  ImplicitLocOpBuilder &b;
  ConversionPatternRewriter &rewriter;
  const TypeConverter &converter;
  /// The op's converted operands. A descriptor is several values.
  ArrayRef<ValueRange> operands;
  Operation *op;

  ValueRange all(Value original) const;
  /// The converted operand, or null for an absent one.
  Value operator[](Value original) const { return original ? all(original).front() : Value(); }
  SmallVector<Value> flatOperands() const;
  Type resultType(unsigned index = 0) const {
    return converter.convertType(op->getResult(index).getType());
  }
};

using Results = SmallVector<Value>;

/// Each returns the values that replace the op's results, or nothing if the op is not of its kind.
std::optional<Results> convertComputation(const Site &site);
std::optional<Results> convertMemoryOp(const Site &site);

} // namespace heddle::tt
