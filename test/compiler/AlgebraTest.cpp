// The laws of indices and of linear maps over GF(2), on random values, against brute force.
#include "compiler/layout/Coalescing.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

namespace heddle {
namespace {

constexpr int trials = 300;

class AlgebraLaws : public testing::Test {
protected:
  std::vector<int64_t> randomExtents() {
    std::vector<int64_t> extents(1 + random() % 3);
    std::ranges::generate(extents, [&] { return 1 << random() % 5; });
    return extents;
  }

  BitList randomVectors(size_t count, Bits all) {
    BitList vectors(count);
    std::ranges::generate(vectors, [&] { return random() & all; });
    return vectors;
  }

  BitList randomBasis(unsigned bits) {
    BitList vectors;
    do
      vectors = randomVectors(bits, (1 << bits) - 1);
    while (!areIndependent(vectors));
    return vectors;
  }

  std::mt19937 random{1};
};

TEST_F(AlgebraLaws, ExpandingUndoesCompressing) {
  for (int trial = 0; trial < trials; ++trial) {
    Bits value = random(), mask = random();
    ASSERT_EQ(expand(compress(value, mask), mask), value & mask);
    ASSERT_EQ(expand(value, mask), combine(splitBits(mask), value));
  }
}

TEST_F(AlgebraLaws, TheRankCountsTheSpan) {
  for (int trial = 0; trial < trials; ++trial) {
    BitList vectors = randomVectors(random() % 8, 63);
    llvm::SmallVector<Bits> all = span(vectors);
    size_t distinct = std::set(all.begin(), all.end()).size();
    ASSERT_EQ(distinct, 1U << rankOf(vectors));
    ASSERT_EQ(areIndependent(vectors), distinct == all.size());
  }
}

TEST_F(AlgebraLaws, ATransposeMovesEachCoordinate) {
  for (int trial = 0; trial < trials; ++trial) {
    std::vector<int64_t> extents = randomExtents();
    std::vector<int32_t> order(extents.size());
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random);
    Shape shape(extents);
    Bits index = random() & shape.all(), expected = 0;
    for (int32_t dim : order) {
      Bits stride = std::reduce(extents.begin() + dim + 1, extents.end(), 1, std::multiplies());
      expected = expected * extents[dim] + index / stride % extents[dim];
    }
    ASSERT_EQ(shape.transpose(index, order), expected);
  }
}

TEST_F(AlgebraLaws, RenamingComposesWithAnySwizzleAndItsInverse) {
  for (int trial = 0; trial < trials; ++trial) {
    unsigned bits = 1 + random() % 8;
    Layout shared = Layout::shared(randomBasis(bits));
    BitList names = randomBasis(bits);
    Layout renamed = shared.rename([&](Bits element) { return combine(names, element); });
    for (Bits offset = 0; offset < 1U << bits; ++offset) {
      Bits element = combine(shared.bases(Layout::Offset), offset);
      ASSERT_EQ(shared.offsetOf(element), offset);
      ASSERT_EQ(renamed.offsetOf(combine(names, element)), offset);
    }
  }
}

TEST_F(AlgebraLaws, ACoalescedLayoutHoldsWholeVectorsWithAnyNumberOfLanes) {
  for (int trial = 0; trial < trials; ++trial) {
    Shape shape(randomExtents());
    heddle::Run run{unsigned(random() % shape.rank())};
    run.length = std::min<int64_t>(shape.extent(run.dim), 1 << random() % 5);
    run.vector = std::min<int64_t>(run.length, 1 << random() % 4);
    Layout layout =
        coalescedLayout(shape, run, {unsigned(5 + random() % 2), unsigned(random() % 4)});
    ASSERT_TRUE(layout.isDistributedOver(shape.all()));
    Bits vector = vectorBits(layout, shape, run);
    ASSERT_EQ(vector & ~layout.mask(Layout::Register), 0U);
    ASSERT_LE(1 << std::popcount(vector), run.vector);
    ASSERT_EQ(vector, shape.leading(run.dim, 1 << std::popcount(vector)));
  }
}

} // namespace
} // namespace heddle
