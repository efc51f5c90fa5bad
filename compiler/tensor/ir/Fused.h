// The fused dialect.
#pragma once

#include "compiler/tensor/ir/Array.h"

// clang-format off
#include "compiler/tensor/ir/FusedDialect.h.inc"
#define GET_OP_CLASSES
#include "compiler/tensor/ir/FusedOps.h.inc"
// clang-format on

namespace heddle::fused {

/// On a user's op or function: the parts of a strategy that the user has fixed.
constexpr StringLiteral strategyAttr = "fused.strategy";
/// On the function: an f32 product may round its factors to tf32.
constexpr StringLiteral allowTf32Attr = "fused.allow_tf32";

/// Every size of a tensor, as values of the host.
SmallVector<Value> sizesOf(ImplicitLocOpBuilder &b, Value tensor);
/// The tensor that holds this one's elements in memory: itself, unless it is a reshape.
Value withoutReshapes(Value tensor);
/// A load that is given every size of its source.
LoadOp createLoad(ImplicitLocOpBuilder &b, Value source, ValueRange indices, ValueRange sizes,
                  Value guard = {}, Value fill = {});
/// Gives a reduction's region its block, and leaves `b` there. Returns the index.
Value startElements(ImplicitLocOpBuilder &b, Region &region);

/// Copies a region's ops for the given arguments, and returns what it yields.
SmallVector<Value> cloneBody(OpBuilder &b, Region &region, ValueRange arguments);

inline OperandRange yielded(Region &region) { return region.front().back().getOperands(); }

/// The ops of one kind anywhere inside another op.
template <typename Op>
SmallVector<Op> opsIn(Operation *outer) {
  SmallVector<Op> found;
  outer->walk([&](Op op) {
    if (op != outer)
      found.push_back(op);
  });
  return found;
}

} // namespace heddle::fused
