#include "simulator/ptx/Fragments.h"

namespace heddle::sim::ptx {

constexpr unsigned maxAccumulatorsPerLane = 128;

Shape takeShape(Decoder &decoder) {
  std::string_view text = decoder.takeNumbered('m');
  Shape shape;
  const char *at = std::from_chars(text.begin(), text.end(), shape.m).ptr;
  if (at != text.end() && *at == 'n')
    at = std::from_chars(at + 1, text.end(), shape.n).ptr;
  if (at != text.end() && *at == 'k')
    at = std::from_chars(at + 1, text.end(), shape.k).ptr;
  if (at != text.end() || shape.flops() == 0)
    decoder.refuse("expected a shape, such as .m16n8k16");
  return shape;
}

std::pair<Type, Type> takeOperandTypes(Decoder &decoder, const Type &result) {
  if (!result.isFloat())
    return {decoder.takeType("s8 u8"), decoder.takeType("s8 u8")};
  Type a = decoder.takeType(result.is("f16") ? "f16 e4m3 e5m2" : "f16 bf16 tf32 e4m3 e5m2");
  return {a, decoder.takeType(a.bits == 8 ? "e4m3 e5m2" : a.name)};
}

MatrixElement elementOf(const Type &type) {
  static const NameMap<MatrixElement> elements = {
      {"f16", MatrixElement::F16},   {"bf16", MatrixElement::BF16}, {"tf32", MatrixElement::TF32},
      {"e4m3", MatrixElement::E4M3}, {"e5m2", MatrixElement::E5M2}, {"s8", MatrixElement::S8},
      {"u8", MatrixElement::U8},     {"e3m2", MatrixElement::E3M2}, {"e2m3", MatrixElement::E2M3},
      {"e2m1", MatrixElement::E2M1}};
  return elements.at(type.name);
}

unsigned takePaddedBits(Decoder &decoder) {
  return decoder.take("b8x16") ? decoder.expect("b4x16_p64 b6x16_p32")[1] - '0' : 0;
}

static std::byte *dataOf(const Frame &frame, Register reg) {
  return frame.registers.data() + reg.offset;
}

void findFragmentRows(const Frame &frame, std::span<const Register> registers, unsigned rows,
                      std::span<const std::byte *> pieces) {
  size_t tilesDown = rows / tileRows;
  size_t tilesAcross = registers.size() / tilesDown;
  for (size_t across = 0; across < tilesAcross; ++across)
    for (size_t row = 0; row < rows; ++row)
      pieces[row * tilesAcross + across] =
          dataOf(frame, registers[across * tilesDown + row / tileRows]) +
          row % tileRows * tileRowBytes;
}

/// The elements of one tile that the lanes hold in a register: the even columns, or the odd ones.
static std::array<float, warpSize> gather(const float *corner, size_t columns) {
  std::array<float, warpSize> values;
  for (size_t row = 0; row < tileRows; ++row)
    for (size_t pair = 0; pair < 4; ++pair)
      values[4 * row + pair] = corner[row * columns + 2 * pair];
  return values;
}

/// The `index`th accumulator of each lane, as the bits of an f32 or an s32.
static Words readAccumulators(const Frame &frame, const Type &type,
                              std::span<const Register> registers, size_t index, LaneMask lanes) {
  bool packed = type.bits == 16;
  auto words = readAs<Words>(dataOf(frame, registers[packed ? index / 2 : index]));
  if (packed)
    for (uint32_t &word : words)
      word = toStorage(halfToFloat(word >> 16 * (index % 2)));
  for (unsigned lane : EachLane(~lanes & lowLanes(warpSize)))
    words[lane] = 0;
  return words;
}

static void addProducts(Words &accumulators, const std::array<float, warpSize> &products,
                        bool isFloat, bool saturates) {
  if (isFloat)
    for (unsigned lane = 0; lane < warpSize; ++lane)
      accumulators[lane] = toStorage(fromStorage<float>(accumulators[lane]) + products[lane]);
  else
    for (unsigned lane = 0; lane < warpSize; ++lane)
      accumulators[lane] = accumulateInteger(accumulators[lane], products[lane], saturates);
}

void Accumulation::read(const Frame &frame, float *accumulators, unsigned rows, unsigned columns,
                        LaneMask addingLanes) const {
  size_t count = 0;
  for (size_t left = 0; left < columns; left += tileRows)
    for (size_t top = 0; top < rows; top += tileRows)
      for (size_t odd = 0; odd < 2; ++odd) {
        Words words = readAccumulators(frame, addendType, addends, count++, addingLanes);
        for (unsigned lane = 0; lane < warpSize; ++lane)
          accumulators[(top + lane / 4) * columns + left + 2 * (lane % 4) + odd] =
              fromStorage<float>(words[lane]);
      }
}

void Accumulation::apply(const Frame &frame, const float *product, unsigned rows, unsigned columns,
                         LaneMask addingLanes) const {
  // Results and addends may be the same registers in another order, so all are read first.
  std::array<Words, maxAccumulatorsPerLane> accumulators;
  size_t count = 0;
  for (size_t left = 0; left < columns; left += tileRows) {
    for (size_t top = 0; top < rows; top += tileRows) {
      for (size_t odd = 0; odd < 2; ++odd, ++count) {
        accumulators[count] = readAccumulators(frame, addendType, addends, count, addingLanes);
        addProducts(accumulators[count], gather(product + top * columns + left + odd, columns),
                    resultType.isFloat(), saturates);
      }
    }
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (resultType.bits == 16)
      for (unsigned lane = 0; lane < warpSize; ++lane)
        accumulators[i][lane] = floatToHalf(fromStorage<float>(accumulators[2 * i][lane])) |
                                floatToHalf(fromStorage<float>(accumulators[2 * i + 1][lane]))
                                    << 16;
    writeAs(dataOf(frame, results[i]), accumulators[i]);
  }
}

} // namespace heddle::sim::ptx
