// A dot's three tiles as projections of one index space: batch, M, N and K.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

/// The kind of matrix instruction that takes a dot's types as they are, if any does.
std::optional<MatrixInput> matrixInputOf(DotOp op);

/// Whether a tile reaches A or B of a product, by any way but as an address.
bool feedsProduct(Value tile);

class Product {
public:
  enum Operand : uint8_t { A, B, C };
  explicit Product(DotOp op);

  /// What the dot's engine runs, or null for scalar multiply-adds.
  const MatrixInstruction *instruction() const { return chosen; }
  bool isGroup() const { return chosen && chosen->isGroup(); }
  int64_t extent(ProductDim dim) const { return extents[dim]; }
  /// Bits `from` and up of a dimension, lowest first.
  SmallVector<ProductBits> bitsOf(ProductDim dim, unsigned from = 0) const;

  /// The element of a tile at a point. Bits beyond a dimension's extent are dropped, so an
  /// instruction that is larger than the product computes copies.
  Bits elementOf(Operand operand, ProductBits point) const;
  BitList elementsOf(Operand operand, ArrayRef<ProductBits> points) const;
  ProductBits pointOf(Bits resultElement) const;

  Layout layout(Operand operand, ArrayRef<ProductBits> lanes, ArrayRef<ProductBits> warps) const;
  /// The layout in which the engine needs A or B, given the result's.
  Layout operandLayout(Operand operand, const Layout &result) const;
  /// The N of each group instruction, given the result's layout.
  int64_t groupWidth(const Layout &result) const;

private:
  std::array<int64_t, 4> extents;
  const MatrixInstruction *chosen = nullptr;
};

} // namespace heddle::tile
