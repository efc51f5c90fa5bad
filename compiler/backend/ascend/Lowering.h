// From a tile kernel to HIVM on tensors. Huawei's compiler then shares the ops out between the cube
// and the vector cores, places the buffers, and synchronises.
#pragma once

#include "compiler/backend/ascend/Hivm.h"
#include "compiler/tile/analysis/Alignment.h"
#include "compiler/tile/ir/Explicit.h"
#include "compiler/tile/ir/Kernel.h"

namespace heddle::ascend {

/// A tile becomes a tensor, or a scalar if all its elements are equal. A pointer becomes a count of
/// elements, as an i64, from the start of its array, which is one of the kernel's parameters or
/// local buffers.
class Lowering {
public:
  explicit Lowering(func::FuncOp source);
  /// Puts the new function beside the old one.
  LogicalResult run();

  Value operator[](Value value) const { return values.lookup(value); }
  void define(Value value, Value lowered) { values[value] = lowered; }
  void defineAll(ValueRange each, ValueRange lowered);
  Value tensorOf(Value tile) { return b.broadcast((*this)[tile], shapeOf(tile)); }
  /// Of a tile, or of the strip of it that is being computed.
  SmallVector<int64_t> shapeOf(Value tile) const;
  Type elementOf(Value value) const;
  SmallVector<Type> elementsOf(ValueRange each) const {
    return llvm::map_to_vector(each, [&](Value value) { return elementOf(value); });
  }
  /// The array that a pointer or a block access points into.
  Value arrayOf(Value address) const { return arrays.lookup(origins.lookup(address)); }

  /// Lowers all but the terminator, and returns that one's operands.
  SmallVector<Value> lowerBlock(Block &block, ValueRange arguments);
  /// Reports an error. Lowering stops after the current op, which need not define its results.
  template <typename... Parts>
  void refuse(Operation *op, Parts... message) {
    refused = true;
    emitError(op->getLoc()).append(message...);
  }
  void refuseUnknown(Operation *op);

  HivmBuilder b;
  const Chip &chip;
  const tile::AlignmentAnalysis alignment;
  /// The grid's extents, and then the program's place in it.
  ValueRange grid;
  /// While a large tile is computed and stored in strips: how many rows one has, and its first.
  int64_t stripRows = 0;
  Value firstRow;
  /// For a loop that is made to run at least once: whether its source would have.
  DenseMap<Operation *, Value> wouldRun;
  /// The loaded tensors that the cube could fetch for itself.
  DenseSet<Value> fetchedByCube;

private:
  LogicalResult tracePointers();
  Type typeOf(Value value) const;
  void lower(Operation *op);
  bool fits(Operation *op);
  void allocate(tile::LocalAllocOp op);
  void lowerControlFlow(Operation *op);
  void lowerInStrips(tile::StoreOp store, ArrayRef<Operation *> ops);

  func::FuncOp source;
  DenseMap<Value, Value> values;
  /// The parameter or the allocation that each pointer and block access comes from, and for each of
  /// those its array and the type of its elements.
  DenseMap<Value, Value> origins, arrays;
  DenseMap<Value, Type> pointees;
  bool refused = false;
};

/// Each lowers one family of ops, and returns false for any other.
bool lowerShapeOp(Lowering &lowering, Operation *op);
bool lowerReduction(Lowering &lowering, Operation *op);
bool lowerAccess(Lowering &lowering, Operation *op);
/// Refuses any other op.
void lowerElementwise(Lowering &lowering, Operation *op);
void lowerDot(Lowering &lowering, tile::DotOp op);
/// The dot that adds to this argument of a loop, if that accumulator starts at zero and can stay in
/// the cube.
tile::DotOp accumulatorOf(BlockArgument argument);

} // namespace heddle::ascend
