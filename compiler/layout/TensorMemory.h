// Tiles in tensor memory, which has 128 lanes of 32-bit columns.
//
// Its layouts have seven lane bases, and offsets that count elements along a lane. Each basis is
// one bit, or zero. The last two lane bases are zero if each warp of a group needs its own copy,
// and any other zero marks cells that are not in use. A 64x16 accumulator fills half of the lanes:
//
//     lane   = [16, 32, 64, 128, 0, 256, 512]   row + 1, 2, 4, 8, nothing, row + 16, 32
//     offset = [1, 2, 4, 8]                     column + 1, 2, 4, 8
#pragma once

#include "compiler/layout/Layout.h"

namespace heddle {

constexpr unsigned tensorLaneBits = 7;
constexpr int tensorColumnBytes = 4;

inline bool isTensorLayout(const Layout &layout) {
  return !layout.bases(Layout::Lane).empty() && !layout.bases(Layout::Offset).empty();
}
/// Whether it has each of those bits once, and nothing else.
bool coversTensorMemory(const Layout &layout, Bits all);

/// A matrix of 64 rows or more as an MMA has it. Only an operand is `packed` into its columns.
Layout tensorLayout(const Shape &shape, int elementBytes, bool packed);
/// At least 128 rows of at least four scales, as an MMA reads them, and as they are copied there.
Layout tensorScalesLayout(const Shape &shape);
Layout sharedScalesLayout(const Shape &shape);

/// The lane in the upper half, and the column in the lower.
Bits tensorAddressOf(const Layout &memory, Bits element, int elementBytes);

/// One load or store by a warp, repeated until it has covered every register.
struct TensorAccess {
  /// Lanes by bits, as PTX names them. `Halves` is 16x32bx2.
  enum Shape : uint8_t { By32x32, By16x256, By16x128, By16x64, Halves };
  Shape shape;
  /// The elements within a word, and the words in the order of the instruction's operands.
  BitList word, words;
  int repeats = 1;
  /// For `Halves`: the columns between the two halves of the warp.
  Bits gap = 0;
  /// Whether a word takes the lower halves of two columns.
  bool packs = false;
};

/// Nothing if threads cannot reach their elements.
std::optional<TensorAccess> planTensorAccess(const Layout &distributed, const Layout &memory,
                                             int elementBytes);

/// One copy from shared memory, repeated until it has covered the tile.
struct TensorTransfer {
  /// Rows by bits, as PTX names them. Fewer than 128 rows go to several warps' lanes: the first 32
  /// of `Alternating` to warps 0 and 2, and those of `Adjacent` to warps 0 and 1.
  enum Shape : uint8_t { By128x256, By128x128, Alternating64x128, Adjacent64x128, By32x128 };
  Shape shape;
  Bits covered;
  /// The source is in panels as an MMA's operand is. Those of 16 bytes have no swizzle.
  Bits panelBytes, bytesBetweenEightRows;

  /// Where the hardware must be told that an element is, which then applies the swizzle.
  Bits offsetOf(const Layout &shared, Bits element, int elementBytes) const;
};
std::optional<TensorTransfer> planTensorTransfer(const Layout &shared, const Layout &memory,
                                                 int elementBytes);

/// What one MMA covers of a block's accumulator.
struct MmaExtents {
  int64_t rows, columns;
};
std::optional<MmaExtents> findMmaExtents(const Layout &memory, const Shape &shape, int elementBytes,
                                         bool pairs);
/// Whether an MMA of so many rows can read it as A, `depth` elements at a time.
bool suitsMmaOperand(const Layout &memory, const Shape &shape, int64_t rows, int64_t depth);

} // namespace heddle
