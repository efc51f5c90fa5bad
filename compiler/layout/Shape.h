// A tile's elements, named by the bits of their row-major index.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/MathExtras.h"

#include <bit>
#include <optional>

namespace heddle {

using llvm::ArrayRef;

/// An element's row-major index, a set of that index's bits, or a vector over GF(2).
using Bits = uint32_t;
using BitList = llvm::SmallVector<Bits, 8>;

/// Gathers the bits of `value` under `mask` at the low end, and the reverse.
Bits compress(Bits value, Bits mask);
Bits expand(Bits value, Bits mask);
/// Each set bit of `mask`, lowest first.
BitList splitBits(Bits mask);
/// Each bit of the masks once: those of the first, lowest first, then those that the next adds.
BitList bitsInOrder(ArrayRef<Bits> masks);
/// The OR of the list.
inline Bits unite(ArrayRef<Bits> list) { return llvm::accumulate(list, Bits(0), std::bit_or()); }
/// The XOR of the vectors that the bits of `index` select.
Bits combine(ArrayRef<Bits> bases, Bits index);
/// Every element of the space that `bases` span, in the order of `combine`.
llvm::SmallVector<Bits> span(ArrayRef<Bits> bases);

/// Extents are powers of two, so each dimension owns a field of the index. In a 4x8 tile, the
/// column is bits 0 to 2 and the row is bits 3 and 4.
class Shape {
public:
  Shape(ArrayRef<int64_t> extents) : extents(extents) {}

  unsigned rank() const { return extents.size(); }
  int64_t extent(unsigned dim) const { return extents[dim]; }
  unsigned shift(unsigned dim) const;
  Bits field(unsigned dim) const { return Bits(extents[dim] - 1) << shift(dim); }
  Bits all() const { return extents.empty() ? 0 : (Bits(extents[0]) << shift(0)) - 1; }
  Bits coordinate(Bits index, unsigned dim) const { return (index & field(dim)) >> shift(dim); }
  /// The bits that tell apart the first `count` elements along `dim`.
  Bits leading(unsigned dim, int64_t count) const {
    return (Bits(count - 1) << shift(dim)) & field(dim);
  }
  /// The fields of the dimensions in which `smaller` has only one element.
  Bits fieldsMissingFrom(const Shape &smaller) const;
  /// An element's index in the tile whose dimension i is this one's `order[i]`.
  Bits transpose(Bits index, ArrayRef<int32_t> order) const;

private:
  llvm::SmallVector<int64_t, 4> extents;
};

} // namespace heddle
