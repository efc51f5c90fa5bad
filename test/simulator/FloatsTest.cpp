// The software formats against the host's own conversions, and against a search.
#include "simulator/Floats.h"
#include "simulator/MatrixMultiply.h"

#include <gtest/gtest.h>

#include <cfenv>
#include <cmath>
#include <random>

namespace heddle::sim {
namespace {

TEST(Floats, EveryHalfWidensAsTheHostWidensIt) {
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    auto expected = static_cast<float>(std::bit_cast<_Float16>(static_cast<uint16_t>(bits)));
    for (float actual : {halfToFloat(bits), static_cast<float>(float16.decode(bits))}) {
      if (std::isnan(expected))
        ASSERT_TRUE(std::isnan(actual)) << bits;
      else
        ASSERT_EQ(std::bit_cast<uint32_t>(actual), std::bit_cast<uint32_t>(expected)) << bits;
    }
  }
}

TEST(Floats, FloatsNarrowAsTheHostNarrowsThem) {
  // Every tie of either format, and the floats on both sides of it.
  for (uint64_t tie = 0; tie <= UINT32_MAX; tie += 1 << 12) {
    for (uint32_t step : {-1U, 0U, 1U}) {
      auto value = std::bit_cast<float>(static_cast<uint32_t>(tie + step));
      uint32_t half =
          std::isnan(value) ? 0x7fff : std::bit_cast<uint16_t>(static_cast<_Float16>(value));
      ASSERT_EQ(floatToHalf(value), half) << value;
      ASSERT_EQ(float16.encode(value), half) << value;
      ASSERT_EQ(floatToBfloat(value), bfloat16.encode(value)) << value;
    }
  }
}

TEST(Floats, DirectedRoundingMatchesTheHosts) {
  std::mt19937_64 random(1);
  for (auto [rounding, mode] :
       {std::pair(Rounding::NearestEven, FE_TONEAREST), std::pair(Rounding::Zero, FE_TOWARDZERO),
        std::pair(Rounding::Down, FE_DOWNWARD), std::pair(Rounding::Up, FE_UPWARD)}) {
    for (int i = 0; i < 20000; ++i) {
      volatile auto integer = static_cast<int64_t>(random()) >> random() % 64;
      volatile double real =
          std::ldexp(static_cast<double>(integer), static_cast<int>(random() % 340) - 220);
      std::fesetround(mode);
      volatile auto narrowed = static_cast<float>(real);
      volatile auto converted = static_cast<double>(integer);
      std::fesetround(FE_TONEAREST);
      ASSERT_EQ(float32.encode(real, rounding), std::bit_cast<uint32_t>(float{narrowed})) << real;
      ASSERT_EQ(float64.encodeInteger(integer < 0, std::abs(integer), rounding),
                std::bit_cast<uint64_t>(double{converted}));
    }
  }
}

TEST(Floats, SmallFormatsRoundToTheNearestOfTheirValues) {
  for (auto [format, largest] :
       {std::pair(floatE4M3, 448.0), std::pair(floatE5M2, 57344.0), std::pair(floatE3M2, 28.0),
        std::pair(floatE2M3, 7.5), std::pair(floatE2M1, 6.0)}) {
    EXPECT_EQ(format.decode(format.largest()), largest);
    EXPECT_EQ(format.encode(2 * largest, Rounding::NearestEven, /*finite=*/true), format.largest());
    for (uint64_t below = 0; below < format.largest(); ++below) {
      double middle = (format.decode(below) + format.decode(below + 1)) / 2;
      EXPECT_EQ(format.encode(std::nextafter(middle, 0)), below);
      EXPECT_EQ(format.encode(middle), below + below % 2);
      EXPECT_EQ(format.encode(-std::nextafter(middle, largest)), (below + 1) | format.signBit());
    }
  }
}

TEST(Floats, MatrixInstructionsReadEveryEightBitFloat) {
  for (auto [element, format] :
       {std::pair(MatrixElement::E4M3, floatE4M3), std::pair(MatrixElement::E5M2, floatE5M2)}) {
    for (unsigned bits = 0; bits <= UINT8_MAX; ++bits) {
      auto byte = static_cast<uint8_t>(bits);
      float value = 0;
      widenElements(element, &byte, &value, 1);
      double expected = format.decode(bits);
      EXPECT_TRUE(std::isnan(expected) ? std::isnan(value) : value == expected) << bits;
    }
  }
}

} // namespace
} // namespace heddle::sim
