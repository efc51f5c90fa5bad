#include "simulator/MatrixMultiply.h"

#include "simulator/Action.h"
#include "simulator/Buffer.h"
#include "simulator/Floats.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace heddle::sim {

template <typename Packed, typename Widen>
[[gnu::always_inline]] static inline void widenEach(const void *packed, float *__restrict values,
                                                    size_t count, Widen widen) {
  for (size_t i = 0; i < count; ++i)
    values[i] = widen(readAs<Packed>(static_cast<const std::byte *>(packed) + i * sizeof(Packed)));
}

using ByteTable = std::array<float, 256>;

static ByteTable tabulate(double (*decode)(unsigned byte)) {
  ByteTable table;
  for (unsigned byte = 0; byte < table.size(); ++byte)
    table[byte] = static_cast<float>(decode(byte));
  return table;
}

/// For the elements from `E3M2` on. That of a packed one is for the low half of a byte.
static const ByteTable &tableOf(MatrixElement element) {
  static const std::array tables = {
      tabulate([](unsigned byte) { return floatE3M2.decode(byte); }),
      tabulate([](unsigned byte) { return floatE2M3.decode(byte); }),
      tabulate([](unsigned byte) { return floatE2M1.decode(byte >> 2); }),
      tabulate([](unsigned byte) { return floatE2M1.decode(byte); }),
      tabulate([](unsigned byte) { return decodePowerOfTwo(byte); }),
      tabulate([](unsigned byte) { return byte < 0x80 ? floatE4M3.decode(byte) : NAN; })};
  return tables[static_cast<size_t>(element) - static_cast<size_t>(MatrixElement::E3M2)];
}

HEDDLE_VECTOR_CLONES void widenElements(MatrixElement element, const void *packed, float *values,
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
  case MatrixElement::PackedE2M1: {
    const ByteTable &table = tableOf(element);
    for (size_t i = 0; i < count; ++i)
      values[i] = table[static_cast<const uint8_t *>(packed)[i / 2] >> i % 2 * 4];
    break;
  }
  default:
    widenEach<uint8_t>(packed, values, count,
                       [&table = tableOf(element)](uint8_t bits) { return table[bits]; });
  }
}

/// An 8x8 tile of the accumulator stays in the host's registers.
constexpr size_t tile = 8;
using TileRow = float __attribute__((vector_size(tile * sizeof(float))));
using Tile = std::array<TileRow, tile>;

/// Adds `count` steps along K. The rows of `a` are `depth` apart, and those of `b` are `columns`.
[[gnu::always_inline]] static inline void addProducts(Tile &accumulator, const float *a,
                                                      const float *b, size_t columns, size_t depth,
                                                      size_t count) {
  for (size_t k = 0; k < count; ++k) {
    TileRow fromB;
    std::memcpy(&fromB, b + k * columns, sizeof fromB);
    for (size_t row = 0; row < tile; ++row)
      accumulator[row] += a[row * depth + k] * fromB;
  }
}

HEDDLE_VECTOR_CLONES static void multiply(const float *a, const float *b, float *product,
                                          size_t rows, size_t columns, size_t depth) {
  for (size_t top = 0; top < rows; top += tile) {
    for (size_t left = 0; left < columns; left += tile) {
      Tile accumulator = {};
      addProducts(accumulator, a + top * depth, b + left, columns, depth, depth);
      for (size_t row = 0; row < tile; ++row)
        std::memcpy(product + (top + row) * columns + left, &accumulator[row], sizeof(TileRow));
    }
  }
}

HEDDLE_VECTOR_CLONES static void multiplyBlocks(const float *a, const float *b,
                                                const BlockScales &scales, float *product,
                                                size_t rows, size_t columns, size_t depth) {
  using WideRow = double __attribute__((vector_size(tile * sizeof(double))));
  size_t length = depth / scales.blocks;
  for (size_t top = 0; top < rows; top += tile) {
    for (size_t left = 0; left < columns; left += tile) {
      Tile total = {};
      for (size_t block = 0; block < scales.blocks; ++block) {
        Tile accumulator = {};
        addProducts(accumulator, a + top * depth + block * length,
                    b + block * length * columns + left, columns, depth, length);
        TileRow ofB;
        std::memcpy(&ofB, scales.b + block * columns + left, sizeof ofB);
        for (size_t row = 0; row < tile; ++row)
          total[row] += __builtin_convertvector(__builtin_convertvector(accumulator[row], WideRow) *
                                                    __builtin_convertvector(ofB, WideRow) *
                                                    double{scales.a[block * rows + top + row]},
                                                TileRow);
      }
      for (size_t row = 0; row < tile; ++row)
        std::memcpy(product + (top + row) * columns + left, &total[row], sizeof(TileRow));
    }
  }
}

/// The power of two in a float's exponent field.
static float unitOf(float value) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) & 0x7f800000U);
}

/// The same for a widened 8-bit float, whose subnormals have the least normal exponent.
static std::vector<float> unitsOf(MatrixElement element, std::span<const float> values) {
  float least = element == MatrixElement::E4M3 ? 0x1p-6F : 0x1p-14F;
  std::vector<float> units(values.size());
  std::ranges::transform(values, units.begin(), [=](float value) {
    return value == 0 ? 0 : std::max(unitOf(value), least);
  });
  return units;
}

HEDDLE_VECTOR_CLONES static void addShort(const float *a, const float *aUnits, const float *b,
                                          const float *bUnits, float *accumulator, size_t columns,
                                          size_t depth) {
  constexpr float kept = 0x1p13F;
  constexpr uint32_t keptBits = ~0U << (23 - 13);
  for (size_t left = 0; left < columns; left += tile) {
    TileRow old, top, plain, fromB;
    std::memcpy(&old, accumulator + left, sizeof old);
    for (size_t i = 0; i < tile; ++i)
      top[i] = std::max(unitOf(old[i]), 0x1p-100F);
    plain = old;
    for (size_t k = 0; k < depth; ++k) {
      std::memcpy(&fromB, bUnits + k * columns + left, sizeof fromB);
      top = __builtin_elementwise_max(top, aUnits[k] * fromB);
    }
    TileRow scale = kept / top, total = __builtin_elementwise_trunc(old * scale);
    for (size_t k = 0; k < depth; ++k) {
      std::memcpy(&fromB, b + k * columns + left, sizeof fromB);
      plain += a[k] * fromB;
      total += __builtin_elementwise_trunc(a[k] * fromB * scale);
    }
    total /= scale;
    for (size_t i = 0; i < tile; ++i) {
      float cut = std::bit_cast<float>(std::bit_cast<uint32_t>(float{total[i]}) & keptBits);
      accumulator[left + i] = std::isfinite(plain[i]) ? cut : plain[i];
    }
  }
}

void addShortProducts(MatrixElement aElement, MatrixElement bElement, const float *a,
                      const float *b, float *accumulator, size_t rows, size_t columns,
                      size_t depth) {
  std::vector<float> aUnits = unitsOf(aElement, {a, rows * depth});
  std::vector<float> bUnits = unitsOf(bElement, {b, depth * columns});
  for (size_t row = 0; row < rows; ++row)
    addShort(a + row * depth, &aUnits[row * depth], b, bUnits.data(), accumulator + row * columns,
             columns, depth);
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

void multiplyMatrices(const float *a, const float *b, float *product, size_t rows, size_t columns,
                      size_t depth, const BlockScales &scales) {
  assert(rows % tile == 0 && columns % tile == 0 && "every MMA's shape is made of 8x8 tiles");
  if (scales.blocks == 0)
    multiply(a, b, product, rows, columns, depth);
  else
    multiplyBlocks(a, b, scales, product, rows, columns, depth);
}

} // namespace heddle::sim
