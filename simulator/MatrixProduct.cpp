#include "simulator/MatrixProduct.h"

#include "simulator/Action.h"
#include "simulator/Buffer.h"
#include "simulator/Floats.h"

namespace heddle::sim {

template <typename Packed, typename Widen>
[[gnu::always_inline]] static inline void widenEach(const void *packed, float *__restrict values,
                                                    size_t count, Widen widen) {
  for (size_t i = 0; i < count; ++i)
    values[i] = widen(readAs<Packed>(static_cast<const std::byte *>(packed) + i * sizeof(Packed)));
}

HEDDLE_VECTOR_CLONES static void widen(MatrixElement element, const void *packed, float *values,
                                       size_t count) {
  switch (element) {
  case MatrixElement::F16:
    widenEach<uint16_t>(packed, values, count, halfToFloat);
    break;
  case MatrixElement::BF16:
    widenEach<uint16_t>(packed, values, count, bfloatToFloat);
    break;
  case MatrixElement::TF32:
    widenEach<uint32_t>(packed, values, count,
                        [](uint32_t bits) { return std::bit_cast<float>(bits & ~0x1fffU); });
    break;
  case MatrixElement::E4M3:
    // Moved into a half's fields, it is too small by the difference of the biases.
    widenEach<uint8_t>(packed, values, count, [](uint8_t bits) {
      unsigned magnitude = bits & 0x7fU;
      return halfToFloat(magnitude == 0x7f ? 0x7fff : (bits & 0x80U) << 8 | magnitude << 7) * 256;
    });
    break;
  case MatrixElement::E5M2:
    widenEach<uint8_t>(packed, values, count, [](uint8_t bits) { return halfToFloat(bits << 8); });
    break;
  case MatrixElement::S8:
    widenEach<int8_t>(packed, values, count, [](int8_t n) { return static_cast<float>(n); });
    break;
  case MatrixElement::U8:
    widenEach<uint8_t>(packed, values, count, [](uint8_t n) { return static_cast<float>(n); });
    break;
  }
}

HEDDLE_VECTOR_CLONES static void multiply(const float *a, const float *b, float *product,
                                          size_t rows, size_t columns, size_t depth) {
  // An 8x8 tile of sums stays in the host's registers.
  constexpr size_t tile = 8;
  using Row = float __attribute__((vector_size(tile * sizeof(float))));
  for (size_t top = 0; top < rows; top += tile) {
    for (size_t left = 0; left < columns; left += tile) {
      std::array<Row, tile> sums = {};
      for (size_t k = 0; k < depth; ++k) {
        Row fromB;
        std::memcpy(&fromB, b + k * columns + left, sizeof fromB);
        for (size_t row = 0; row < tile; ++row)
          sums[row] += a[(top + row) * depth + k] * fromB;
      }
      for (size_t row = 0; row < tile; ++row)
        std::memcpy(product + (top + row) * columns + left, &sums[row], sizeof(Row));
    }
  }
}

void transpose(const float *from, size_t rows, size_t columns, float *to) {
  using Quad = float __attribute__((vector_size(4 * sizeof(float))));
  for (size_t row = 0; row < rows; row += 4) {
    for (size_t column = 0; column < columns; column += 4) {
      std::array<Quad, 4> block;
      for (size_t i = 0; i < 4; ++i)
        block[i] = readAs<Quad>(from + (row + i) * columns + column);
      for (size_t i = 0; i < 4; ++i)
        writeAs(to + (column + i) * rows + row,
                Quad{block[0][i], block[1][i], block[2][i], block[3][i]});
    }
  }
}

void widenElements(MatrixElement element, const void *packed, float *values, size_t count) {
  widen(element, packed, values, count);
}

void multiplyMatrices(const float *a, const float *b, float *product, size_t rows, size_t columns,
                      size_t depth) {
  multiply(a, b, product, rows, columns, depth);
}

} // namespace heddle::sim
