// Matrices in shared memory, as `wgmma` and `tcgen05` read them. "Rows" run along M or N.
#pragma once

#include "simulator/Async.h"
#include "simulator/MatrixMultiply.h"

namespace heddle::sim::ptx {

/// The most that an MMA has: columns, elements along K, and scales along K.
constexpr unsigned maxColumns = 256, maxDepth = 64, maxBlocks = 4;
/// An instruction takes that many bytes along K, whatever its types.
constexpr unsigned depthBytes = 32;

/// A swizzle depends on the bits of the address, and not on the place in the matrix.
struct Swizzle {
  /// The bytes within which atoms trade places. One atom alone stands for no swizzle.
  uint32_t span = sizeof(Chunk);
  uint32_t atom = sizeof(Chunk);
  uint32_t baseOffset = 0;

  uint32_t apply(uint32_t address) const {
    return address ^ (((address >> 7) - baseOffset) * atom & (span - 1));
  }
};

struct OperandFormat {
  MatrixElement element{};
  /// Whether its elements are contiguous along the rows, and not along K.
  bool transposed = false;
  /// The width of an element if it is padded in shared memory, and else 0.
  unsigned paddedBits = 0;
};

/// Where a matrix descriptor says that a matrix is.
class SharedMatrix {
public:
  static SharedMatrix ofWgmma(uint64_t descriptor);
  /// Faults if the ISA forbids the descriptor.
  static SharedMatrix ofTcgen05(const Warp &warp, unsigned lane, Register descriptor,
                                const OperandFormat &format = {});

  /// The addresses of the chunks of some rows that are contiguous along K, row by row.
  std::vector<uint32_t> chunks(unsigned firstRow, unsigned rows, unsigned rowBytes) const;
  /// The same for an MMA's operand. Those of a transposed one go k by k.
  std::vector<uint32_t> chunks(unsigned firstRow, unsigned rows, const OperandFormat &format) const;

private:
  SharedMatrix(uint64_t descriptor, uint32_t span, uint32_t atom);
  bool isSwizzled() const { return swizzle.span != sizeof(Chunk); }

  uint32_t start;
  uint32_t leading;
  uint32_t stride;
  Swizzle swizzle;
};

/// Finds chunks in the shared memory of the block of that rank. Faults if one is out of bounds.
std::vector<const std::byte *> locateChunks(const Warp &warp, unsigned lane, unsigned rank,
                                            std::span<const uint32_t> addresses);

/// The chunks of an operand, from the start of an instruction until its end.
class PendingOperand {
public:
  explicit PendingOperand(std::vector<const std::byte *> chunks)
      : places(std::move(chunks)), early(read()) {}

  std::vector<Chunk> finish() const;
  /// Finishes, and gives floats: contiguous along K if `alongK`, and else along the rows.
  void widen(const OperandFormat &format, unsigned rows, bool alongK, float *values) const;

private:
  std::vector<Chunk> read() const;

  std::vector<const std::byte *> places;
  std::vector<Chunk> early;
};

/// A chunk starts with 16 elements of 4 or 6 bits. This puts each in the low bits of a byte.
Chunk spreadElements(const Chunk &padded, unsigned bits);
/// The same for all, with each sign in bit 5, where a tensor core looks for it.
void spreadForMma(std::span<Chunk> chunks, unsigned bits);

} // namespace heddle::sim::ptx
