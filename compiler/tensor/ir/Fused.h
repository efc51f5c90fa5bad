// The fused dialect.
#pragma once

#include "compiler/tensor/ir/Array.h"
#include "compiler/tile/ir/Queries.h"

// clang-format off
#include "compiler/tensor/ir/FusedDialect.h.inc"
#define GET_OP_CLASSES
#include "compiler/tensor/ir/FusedOps.h.inc"
// clang-format on

namespace heddle::fused {

/// On a user's op or function: the parts of a strategy that the user has fixed.
constexpr StringLiteral strategyAttr = "fused.strategy";
/// On the function: an f32 matmul may round its operands to tf32.
constexpr StringLiteral allowTf32Attr = "fused.allow_tf32";

/// Every size of a tensor, as values of the host.
SmallVector<Value> sizesOf(ImplicitLocOpBuilder &b, Value tensor);
/// The tensor that holds this one's elements in memory: itself, unless it is a reshape.
Value withoutReshapes(Value tensor);
/// The reshape that made a tensor, unless that is a barrier.
array::ReshapeOp plainReshapeOf(Value tensor);

/// Leaves `b` in the empty body.
MapOp startMap(ImplicitLocOpBuilder &b, TypeRange tensors, ValueRange extents, Value into = {});
/// The same, with shapes that follow from the extents. `layouts` are none, or one for each result.
MapOp createMap(ImplicitLocOpBuilder &b, TypeRange elements, ValueRange extents,
                ArrayRef<SmallVector<int64_t>> layouts = {});
/// What a map has computed at these of its indices.
Value loadResult(ImplicitLocOpBuilder &b, MapOp map, unsigned result, ValueRange indices);
/// A reduction in which the commutative op of this name combines each total.
ReduceOp createReduce(ImplicitLocOpBuilder &b, StringRef combiner, Value extent, ValueRange firsts,
                      function_ref<SmallVector<Value>(Value step)> elements);
template <typename Combiner>
Value reduceWith(ImplicitLocOpBuilder &b, Value extent, Value first,
                 function_ref<Value(Value step)> element) {
  auto elements = [&](Value step) { return SmallVector<Value>{element(step)}; };
  return createReduce(b, Combiner::getOperationName(), extent, first, elements).getResult(0);
}
Value createReal(ImplicitLocOpBuilder &b, Type type, double number);
Value createIndex(ImplicitLocOpBuilder &b, int64_t number);
Value isZero(ImplicitLocOpBuilder &b, Value real);
/// An unsigned comparison, so that a negative number is not below.
Value isBelow(ImplicitLocOpBuilder &b, Value x, Value limit);
/// A load that is given every size of its source.
Value createLoad(ImplicitLocOpBuilder &b, Value source, ValueRange indices, ValueRange sizes,
                 Value guard = {}, Value fill = {});
/// Gives a reduction's region its block, and leaves `b` there. Returns the index.
Value startElements(ImplicitLocOpBuilder &b, Region &region);

/// A new map in front of another, over some of that one's indices. Ops are cloned into it through
/// `mapping`, and the old map then loads their values.
struct SubMap {
  /// Leaves `b` in the empty body. The index of a `sweep` becomes the last dimension.
  SubMap(ImplicitLocOpBuilder &b, MapOp whole, TypeRange elements,
         function_ref<bool(BlockArgument)> keeps, Operation *sweep = nullptr);
  Value load(ImplicitLocOpBuilder &b, unsigned result = 0) {
    return createLoad(b, map.getResult(result), indices, map.getExtents());
  }

  MapOp map;
  SmallVector<Value> indices;
  IRMapping mapping;
};

/// Copies a region's ops for the given arguments.
IRMapping cloneInto(OpBuilder &b, Region &region, ValueRange arguments);
/// The same, but returns what it yields.
SmallVector<Value> cloneBody(OpBuilder &b, Region &region, ValueRange arguments);

inline OperandRange yielded(Region &region) { return region.front().back().getOperands(); }

/// Its first operand is its extent, and its first region has the elements at one index.
inline bool isSweep(Operation *op) { return isa<ReduceOp, ScanOp, SortOp, AttendOp>(op); }
inline std::optional<int64_t> lengthOf(Operation *sweep) {
  return getConstantIntValue(sweep->getOperand(0));
}
inline Value stepOf(Operation *sweep) { return sweep->getRegion(0).getArgument(0); }
inline bool isInside(Operation *op, Value value) {
  return op->isAncestor(value.getParentBlock()->getParentOp());
}

/// An op's operands, and what its regions use from outside.
SetVector<Value> valuesUsedBy(Operation *op);
/// The ops inside `outer` that make these values, each after those that make its operands.
SetVector<Operation *> sliceOf(ValueRange values, Operation *outer);
/// The basic blocks that lie in no map, inner ones first.
SmallVector<Block *> hostBlocksOf(Operation *op);

/// The ops of one kind anywhere inside another op.
template <typename Op>
SmallVector<Op> opsIn(Operation *outer) {
  SmallVector<Op> found = tile::collectOps<Op>(outer);
  llvm::erase(found, outer);
  return found;
}

} // namespace heddle::fused
