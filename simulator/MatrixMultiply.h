// The arithmetic of matrix instructions, apart from how any of them lays out its operands.
#pragma once

#include <algorithm>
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

/// The bits that one takes in memory.
constexpr unsigned bitsOf(MatrixElement element) {
  if (element <= MatrixElement::TF32)
    return element == MatrixElement::TF32 ? 32 : 16;
  return element == MatrixElement::PackedE2M1 ? 4 : 8;
}

/// Widens packed elements. A float holds each of them, the product of any two, and the sum of 256
/// integer products exactly, so one multiplication serves every type.
void widenElements(MatrixElement element, const void *packed, float *values, size_t count);

/// A scale for each row of A and each column of B, in each of `blocks` equal parts of K.
struct BlockScales {
  /// 0 for an MMA without scales.
  size_t blocks = 0;
  /// By block, and then by row or column.
  const float *a = nullptr;
  const float *b = nullptr;
};

/// `product = a * b`, all row-major. `rows` and `columns` are multiples of 8. Scales multiply each
/// block's sum in double precision, so that only the result can overflow.
void multiplyMatrices(const float *a, const float *b, float *product, size_t rows, size_t columns,
                      size_t depth, const BlockScales &scales = {});

/// Adds an exact sum of integer products to an accumulator, which wraps unless it `saturates`.
inline int32_t accumulateInteger(int32_t accumulator, float product, bool saturates) {
  int64_t sum = int64_t{accumulator} + static_cast<int32_t>(product);
  return saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
}

/// `accumulator += a * b` for 8-bit floats, with the bits that an H100's `wgmma` gives. An
/// element's terms are aligned to the largest exponent among them and cut to 13 fraction bits, as
/// is their sum. A term's exponent is the sum of its two operands'.
void addShortProducts(MatrixElement aElement, MatrixElement bElement, const float *a,
                      const float *b, float *accumulator, size_t rows, size_t columns,
                      size_t depth);

/// `from` has `rows` rows of `columns`, both multiples of 4.
void transpose(const float *from, size_t rows, size_t columns, float *to);

} // namespace heddle::sim
