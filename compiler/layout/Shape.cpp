#include "compiler/layout/Shape.h"

#include "llvm/Support/MathExtras.h"

namespace heddle {

Bits compress(Bits value, Bits mask) {
  Bits result = 0;
  for (Bits next = 1; mask; mask &= mask - 1, next <<= 1)
    if (value & mask & -mask)
      result |= next;
  return result;
}

Bits expand(Bits value, Bits mask) {
  Bits result = 0;
  for (; mask; mask &= mask - 1, value >>= 1)
    if (value & 1)
      result |= mask & -mask;
  return result;
}

BitList splitBits(Bits mask) {
  BitList list;
  for (; mask; mask &= mask - 1)
    list.push_back(mask & -mask);
  return list;
}

Bits unite(llvm::ArrayRef<Bits> list) {
  Bits mask = 0;
  for (Bits bits : list)
    mask |= bits;
  return mask;
}

Bits combine(llvm::ArrayRef<Bits> bases, Bits index) {
  Bits result = 0;
  for (Bits basis : bases) {
    if (index & 1)
      result ^= basis;
    index >>= 1;
  }
  return result;
}

llvm::SmallVector<Bits> span(llvm::ArrayRef<Bits> bases) {
  llvm::SmallVector<Bits> elements;
  for (Bits index = 0; index < Bits(1) << bases.size(); ++index)
    elements.push_back(combine(bases, index));
  return elements;
}

unsigned Shape::shift(unsigned dim) const {
  unsigned bits = 0;
  for (int64_t extent : llvm::ArrayRef(extents).drop_front(dim + 1))
    bits += llvm::Log2_64(extent);
  return bits;
}

Bits Shape::all() const { return extents.empty() ? 0 : (Bits(extents[0]) << shift(0)) - 1; }

Bits Shape::fieldsMissingFrom(const Shape &smaller) const {
  Bits mask = 0;
  for (unsigned dim = 0; dim < rank(); ++dim)
    if (smaller.extent(dim) == 1)
      mask |= field(dim);
  return mask;
}

Bits Shape::transpose(Bits index, llvm::ArrayRef<int32_t> order) const {
  Bits result = 0;
  for (int32_t dim : order)
    result = result * extents[dim] + coordinate(index, dim);
  return result;
}

} // namespace heddle
