// Matrices in shared memory, as `wgmma` and `tcgen05` read them. "Rows" run along M or N.
#pragma once

#include "simulator/Async.h"
#include "simulator/MatrixMultiply.h"

namespace heddle::sim::ptx {

/// An instruction takes that many bytes along K, whatever its types.
constexpr unsigned depthBytes = 32;

/// It works on the address, not on the place in the matrix.
struct Swizzle {
  /// The bytes within which atoms trade places. One atom alone stands for no swizzle.
  uint32_t span = sizeof(Chunk);
  uint32_t atom = sizeof(Chunk);
  uint32_t baseOffset = 0;

  uint32_t apply(uint32_t address) const {
    return address ^ (((address >> 7) - baseOffset) * atom & (span - 1));
  }
};

/// Where a matrix descriptor says that a matrix is.
class SharedMatrix {
public:
  static SharedMatrix ofWgmma(uint64_t descriptor);
  /// Faults if the ISA forbids the descriptor. `transposedBits` is as for `transposedChunks`, or 0.
  static SharedMatrix ofTcgen05(const Warp &warp, unsigned lane, uint64_t descriptor,
                                unsigned transposedBits);

  /// The addresses of the chunks of some rows that are contiguous along K, row by row.
  std::vector<uint32_t> chunks(unsigned firstRow, unsigned rows,
                               unsigned rowBytes = depthBytes) const;
  /// The same, k by k, if elements of that many bits are contiguous along the rows.
  std::vector<uint32_t> transposedChunks(unsigned firstRow, unsigned rows, unsigned bits) const;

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

private:
  std::vector<Chunk> read() const;

  std::vector<const std::byte *> places;
  std::vector<Chunk> early;
};

/// Gives a byte to each of the 16 elements of 4 or 6 bits that a chunk starts with. They go to its
/// low bits.
Chunk spreadElements(const Chunk &padded, unsigned bits);
/// The same for all, with each sign in bit 5, where a tensor core looks for it.
void spreadForMma(std::span<Chunk> chunks, unsigned bits);

/// Widens a matrix of `outer` runs of `inner` elements, and if it `turns`, transposes it.
void widenOperand(MatrixElement element, std::span<const Chunk> chunks, size_t outer, size_t inner,
                  bool turns, float *values);

} // namespace heddle::sim::ptx
