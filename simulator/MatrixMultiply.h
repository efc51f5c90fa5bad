// The arithmetic of matrix instructions, apart from how any of them lays out its operands.
#pragma once

#include <cstddef>
#include <cstdint>

namespace heddle::sim {

enum class MatrixElement : uint8_t {
  F16,
  BF16,
  TF32,
  E4M3,
  E5M2,
  S8,
  U8,
  /// These have a byte each, and their sign in its bit 5.
  E3M2,
  E2M3,
  E2M1,
  /// Two in a byte, the first in its low half.
  PackedE2M1,
  /// Scales.
  UE8M0,
  UE4M3,
};

/// The room that one takes.
constexpr unsigned bitsOf(MatrixElement element) {
  if (element <= MatrixElement::TF32)
    return element == MatrixElement::TF32 ? 32 : 16;
  return element == MatrixElement::PackedE2M1 ? 4 : 8;
}

/// Widens packed elements. A float holds each of them, the product of any two, and the sum of 256
/// integer products exactly, so one multiplication serves every type.
void widenElements(MatrixElement element, const void *packed, float *values, size_t count);

/// `product = a * b`, all row-major. `rows` is a multiple of 8, and so is `columns`.
void multiplyMatrices(const float *a, const float *b, float *product, size_t rows, size_t columns,
                      size_t depth);

/// A scale for each row of A and each column of B, in each of `blocks` equal parts of the depth.
struct BlockScales {
  size_t blocks = 1;
  /// By block, and then by row or column.
  const float *a = nullptr;
  const float *b = nullptr;
};

/// The same with scales, which multiply each block's sum. They cannot overflow one by one.
void multiplyScaled(const float *a, const float *b, const BlockScales &scales, float *product,
                    size_t rows, size_t columns, size_t depth);

/// `sums = a * b + sums` for 8-bit floats, with the bits that an H100's `wgmma` gives. Each sum's
/// terms are aligned to the largest exponent among them and cut to 13 fraction bits, as is the sum.
/// A product's exponent is the sum of its factors'.
void addShortProducts(MatrixElement aElement, MatrixElement bElement, const float *a,
                      const float *b, float *sums, size_t rows, size_t columns, size_t depth);

/// `from` has `rows` rows of `columns`, both multiples of 4.
void transpose(const float *from, size_t rows, size_t columns, float *to);

} // namespace heddle::sim
