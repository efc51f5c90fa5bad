// How the lanes of a warp hold a matrix, for `mma` and `wgmma` alike.
//
// One register of an operand is a tile of 8 rows of 16 bytes: lanes 4r to 4r+3 hold row r, so the
// lanes' words, in order, are the tile in row-major order. For A, even registers hold the upper 8
// rows and odd ones the lower 8, and each pair moves 16 bytes along K. For B a tile's rows are
// columns, and each register moves 16 bytes along K.
//
// Of the accumulator, each 8x8 tile gives lane 4r+c the elements (r, 2c) and (r, 2c+1): in two
// registers, or packed in one for f16. The tiles go down first, then across.
#pragma once

#include "simulator/MatrixMultiply.h"
#include "simulator/ptx/Decoder.h"

namespace heddle::sim::ptx {

constexpr unsigned tileRows = 8;
constexpr unsigned tileRowBytes = 16;

struct Shape {
  unsigned m = 0;
  unsigned n = 0;
  unsigned k = 0;

  uint64_t flops() const { return uint64_t{2} * m * n * k; }
};

/// Takes a modifier such as `.m16n8k16`.
Shape takeShape(Decoder &decoder);

/// Takes the types of A and B, which must suit each other and the result.
std::pair<Type, Type> takeOperandTypes(Decoder &decoder, const Type &result);

MatrixElement elementOf(const Type &type);

/// Takes `.b8x16` and its source format, and returns that format's bits; 0 if they are absent.
unsigned takePaddedBits(Decoder &decoder);

/// Where the 16-byte pieces of A are, in row-major order.
void findFragmentRows(const Frame &frame, std::span<const Register> registers, unsigned rows,
                      std::span<const std::byte *> pieces);

/// How `A * B` is added to the registers of an accumulator.
struct Accumulation {
  Type resultType;
  Type addendType;
  bool saturates = false;
  std::vector<Register> results;
  std::vector<Register> addends;

  /// `product` is row-major. Only `addingLanes` add; the others take the product as it is.
  void apply(const Frame &frame, const float *product, unsigned rows, unsigned columns,
             LaneMask addingLanes) const;
  /// The float addends, row-major. Other lanes than `addingLanes` give zeros.
  void read(const Frame &frame, float *accumulators, unsigned rows, unsigned columns,
            LaneMask addingLanes) const;
};

/// The registers that each lane needs for `rows` by `columns` of an accumulator.
inline unsigned accumulatorRegisters(const Type &type, unsigned rows, unsigned columns) {
  return rows * columns / warpSize / (type.is("f16") ? 2 : 1);
}

} // namespace heddle::sim::ptx
