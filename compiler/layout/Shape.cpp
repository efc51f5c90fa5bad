#include "compiler/layout/Shape.h"

#include "llvm/ADT/Sequence.h"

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

BitList bitsInOrder(ArrayRef<Bits> masks) {
  BitList list;
  for (Bits mask : masks)
    llvm::append_range(list, splitBits(mask & ~unite(list)));
  return list;
}

Bits combine(ArrayRef<Bits> bases, Bits index) {
  Bits result = 0;
  for (auto [bit, basis] : llvm::enumerate(bases))
    if (index >> bit & 1)
      result ^= basis;
  return result;
}

llvm::SmallVector<Bits> span(ArrayRef<Bits> bases) {
  auto indices = llvm::seq(Bits(1) << bases.size());
  return llvm::map_to_vector(indices, [&](Bits index) { return combine(bases, index); });
}

unsigned Shape::shift(unsigned dim) const {
  unsigned bits = 0;
  for (int64_t extent : ArrayRef(extents).drop_front(dim + 1))
    bits += llvm::Log2_64(extent);
  return bits;
}

Bits Shape::fieldsMissingFrom(const Shape &smaller) const {
  Bits mask = 0;
  for (unsigned dim = 0; dim < rank(); ++dim)
    if (smaller.extent(dim) == 1)
      mask |= field(dim);
  return mask;
}

Bits Shape::transpose(Bits index, ArrayRef<int32_t> order) const {
  Bits result = 0;
  for (int32_t dim : order)
    result = result * extents[dim] + coordinate(index, dim);
  return result;
}

} // namespace heddle
