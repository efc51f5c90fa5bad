// The arithmetic of matrix instructions, apart from how any of them lays out its operands.
#pragma once

#include <cstddef>
#include <cstdint>

namespace heddle::sim {

enum class MatrixElement : uint8_t { F16, BF16, TF32, E4M3, E5M2, S8, U8 };

/// Widens packed elements. A float holds each of them, the product of any two, and the sum of 256
/// integer products exactly, so one multiplication serves every type.
void widenElements(MatrixElement element, const void *packed, float *values, size_t count);

/// `product = a * b`, all row-major. `rows` is a multiple of 8, and so is `columns`.
void multiplyMatrices(const float *a, const float *b, float *product, size_t rows, size_t columns,
                      size_t depth);

/// `sums = a * b + sums` for 8-bit floats, with the bits that an H100's `wgmma` gives. Each sum's
/// terms are aligned to the largest exponent among them and cut to 13 fraction bits, as is the sum.
/// A product's exponent is the sum of its factors'.
void addShortProducts(MatrixElement aElement, MatrixElement bElement, const float *a,
                      const float *b, float *sums, size_t rows, size_t columns, size_t depth);

/// `from` has `rows` rows of `columns`, both multiples of 4.
void transpose(const float *from, size_t rows, size_t columns, float *to);

} // namespace heddle::sim
