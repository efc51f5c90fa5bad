// Where each element of a tile is kept.
//
// A layout is a linear map over GF(2), from the bits of a place to the row-major index of the
// element kept there. It is given by the image of each single bit: its bases. Take a 16x8 tile,
// whose index is 8 * row + column, as a matrix instruction leaves it in one warp:
//
//     register = [1, 64]            column + 1, row + 8
//     lane     = [2, 4, 8, 16, 32]  column + 2, column + 4, row + 1, row + 2, row + 4
//
// Register 3 of lane 5 holds element (1 ^ 64) ^ (2 ^ 8) = 75: row 9, column 3. A basis of zero
// means that two places hold copies. No basis mentions the shape, so a reshape keeps the layout.
//
// In a *distributed* layout each basis is zero or a single bit, and the registers take, lowest
// first, the bits that no lane or warp takes. So an element's index is a part that depends on
// the thread plus a constant, and two layouts never differ only in the order of registers.
//
// A *shared* layout maps an offset, counted in elements, and is one to one. A basis with several
// bits is a swizzle. Only a buffer that a user has laid out has either of these:
//
//   - Padding. Entry i of that list is the gap, in elements, after every 2^i offsets.
//   - More bits than its tile. The tile is then a slice, and those bits number the other slices.
//
// A layout with both lanes and offsets is one of tensor memory: see TensorMemory.h.
#pragma once

#include "compiler/layout/Shape.h"

namespace heddle {

class Layout {
public:
  enum Axis : uint8_t { Register, Lane, Warp, Offset, Padding, NumAxes };
  using Bases = std::array<BitList, NumAxes>;

  Layout() = default;
  explicit Layout(Bases bases) : allBases(std::move(bases)) {}
  /// `all` is every bit of the tile's index.
  static Layout distributed(Bits all, ArrayRef<Bits> lanes, ArrayRef<Bits> warps);
  static Layout shared(ArrayRef<Bits> offsets, ArrayRef<Bits> padding = {});

  ArrayRef<Bits> bases(Axis axis) const { return allBases[axis]; }
  Bits mask(Axis axis) const { return unite(allBases[axis]); }
  Bits all() const { return mask(Register) | mask(Lane) | mask(Warp) | mask(Offset); }
  bool isDistributedOver(Bits all) const;
  bool isSharedOver(Bits all) const;

  /// The bases of a thread's number: those of the lane, then those of the warp.
  BitList threadBases() const;
  /// The bits of a thread's number that only choose among copies.
  Bits redundantThreads() const;
  unsigned numRegisters() const { return 1U << allBases[Register].size(); }
  unsigned registerOf(Bits element) const { return compress(element, mask(Register)); }
  Bits elementIn(unsigned reg) const { return expand(reg, mask(Register)); }
  /// The inverse of a shared layout.
  Bits offsetOf(Bits element) const;
  /// The gaps before an offset. Those of offsets with no bit in common add up.
  Bits paddingBefore(Bits offset) const;
  /// The most neighbouring offsets that padding neither splits nor misaligns.
  Bits unpaddedRun() const;
  /// The bits of an offset that depend both on an element's bits in `slice` and on its others.
  Bits entangledWith(Bits slice) const;

  /// The same places, after a linear map has renamed the elements.
  Layout rename(llvm::function_ref<Bits(Bits)> map) const;
  /// The layout of the tile that remains when `bits` are taken out of the index.
  Layout without(Bits bits) const;
  /// Each thread holds every element that differs from one of its own only in `bits`. Lanes and
  /// warps that told those apart now hold copies.
  Layout gathering(Bits bits) const;

  bool operator==(const Layout &) const = default;
  // NOLINTNEXTLINE(readability-identifier-naming): LLVM's hashing looks for this name.
  friend llvm::hash_code hash_value(const Layout &layout);

private:
  Bases allBases;
};

/// The dimension of the space that the vectors span.
unsigned rankOf(ArrayRef<Bits> vectors);
/// Whether no vector of the list is an XOR of others.
inline bool areIndependent(ArrayRef<Bits> vectors) { return rankOf(vectors) == vectors.size(); }

} // namespace heddle
