// A dot's three tiles as projections of one index space: batch, M, N and K.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

/// The kind of matrix instruction that takes a dot's types as they are, if any does.
std::optional<MatrixInput> matrixInputOf(DotOp op);

/// The fastest instruction for those types and the dot's shape, or null.
const MatrixInstruction *chooseInstruction(DotOp op);

/// Whether a tile reaches an operand or a scale of a dot, by any way but as an address.
bool feedsDot(Value tile);

class DotSpace {
public:
  enum Operand : uint8_t { A, B, C, ScalesOfA, ScalesOfB };
  explicit DotSpace(DotOp op);

  /// What the dot's engine runs, or null for scalar multiply-adds.
  const MatrixInstruction *instruction() const { return chosen; }
  bool isGroup() const { return chosen && chosen->isGroup(); }
  bool usesTensorMemory() const { return chosen && chosen->usesTensorMemory; }
  /// None or two.
  ArrayRef<Operand> scales() const;
  /// How much of K one scale covers.
  int64_t scaledDepth() const { return depthPerScale; }
  int64_t extent(DotDim dim) const { return extents[dim]; }
  /// Bits `from` and up of a dimension, lowest first.
  SmallVector<DotBits> bitsOf(DotDim dim, unsigned from = 0) const;

  /// The element of a tile at a point. Bits beyond a dimension's extent are dropped, so an
  /// instruction that is larger than the dot computes copies.
  Bits elementOf(Operand operand, DotBits point) const;
  BitList elementsOf(Operand operand, ArrayRef<DotBits> points) const;
  DotBits pointOf(Bits resultElement) const;

  Layout layout(Operand operand, ArrayRef<DotBits> lanes, ArrayRef<DotBits> warps) const;
  /// The layout in which the engine needs an operand or its scales, given the result's.
  Layout operandLayout(Operand operand, const Layout &result) const;
  /// The same once the result has its layout.
  Layout operandLayout(Operand operand) const {
    return operandLayout(operand, layoutOf(dot->getResult(0)));
  }
  int bytesPerThread(Operand operand) const {
    return int(operandLayout(operand).numRegisters()) * elementBytes(dot->getOperand(operand));
  }
  /// The N of each group instruction, given the result's layout.
  int64_t groupWidth(const Layout &result) const;

private:
  Operation *dot;
  std::array<int64_t, 4> extents;
  int64_t depthPerScale = 0;
  const MatrixInstruction *chosen = nullptr;
};

/// Whether the dot's engine can leave its result in this layout.
bool suitsAccumulator(DotOp op, const Layout &result);

/// Whether a warpgroup MMA can read its operand from that buffer.
bool readsInPlace(DotOp op, DotSpace::Operand operand);

} // namespace heddle::tile
