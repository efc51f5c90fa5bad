// The laws of the layout algebra, on random layouts, against brute force.
#include "compiler/layout/Boxes.h"
#include "compiler/layout/Coalescing.h"
#include "compiler/layout/Conversion.h"
#include "compiler/layout/SharedAccess.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

namespace heddle {
namespace {

constexpr ThreadBits threads{5, 2};
constexpr int trials = 300;

class LayoutLaws : public testing::Test {
protected:
  Bits randomTile() { return (Bits(1) << (1 + random() % 12)) - 1; }
  int randomBytes() { return 1 << (random() % 4); }

  Layout randomLayout(Bits all, int copies = 0) {
    BitList order = splitBits(all);
    order.append(copies, 0);
    std::shuffle(order.begin(), order.end(), random);
    return distributeInOrder(all, order, threads);
  }

  std::mt19937 random{1};
};

std::set<Bits> heldBy(const Layout &layout, Bits thread) {
  std::set<Bits> elements;
  for (Bits element : span(layout.bases(Layout::Register)))
    elements.insert(element ^ combine(layout.threadBases(), thread));
  return elements;
}

/// The most different words that one bank must serve for the first lanes that go together.
size_t busiestBank(const SharedAccess &access, const Layout &shared, int bytes) {
  std::map<Bits, std::set<Bits>> banks;
  for (int lane = 0; lane < 128 / std::max(4, access.rowBytes); ++lane)
    for (int byte = 0; byte < access.rowBytes; ++byte) {
      Bits word = (shared.offsetOf(combine(access.addressLanes, lane)) * bytes + byte) / 4;
      banks[word % 32].insert(word);
    }
  size_t most = 0;
  for (const auto &[bank, words] : banks)
    most = std::max(most, words.size());
  return most;
}

TEST(Layout, TheHeadersExample) {
  Layout layout = Layout::distributed(127, {2, 4, 8, 16, 32}, {});
  EXPECT_EQ(layout.elementIn(3) ^ combine(layout.bases(Layout::Lane), 5), 75U);
  EXPECT_EQ(layout.registerOf(75), 3U);
}

TEST(Layout, RefusesBasesThatOverlapOrLeaveGaps) {
  EXPECT_FALSE(Layout::distributed(7, {1, 1}, {}).isDistributedOver(7));
  EXPECT_FALSE(Layout::distributed(7, {3}, {}).isDistributedOver(7));
  EXPECT_FALSE(Layout::shared({1, 2, 3}).isSharedOver(7));
  EXPECT_TRUE(Layout::shared({1, 2, 5}).isSharedOver(7));
}

TEST_F(LayoutLaws, FirstCopiesHoldEveryElementOnce) {
  for (int trial = 0; trial < trials; ++trial) {
    Bits all = randomTile();
    Layout layout = randomLayout(all, trial % 3);
    ASSERT_TRUE(layout.isDistributedOver(all));
    std::multiset<Bits> held;
    for (Bits thread = 0; thread < 128; ++thread)
      if (!(thread & layout.redundantThreads()))
        held.merge(heldBy(layout, thread));
    ASSERT_EQ(held.size(), all + 1);
    ASSERT_EQ(std::set(held.begin(), held.end()).size(), all + 1);
  }
}

TEST_F(LayoutLaws, RemovingAndGatheringBitsKeepsEachThreadsElements) {
  for (int trial = 0; trial < trials; ++trial) {
    Bits all = randomTile(), bits = random() & all, thread = random() % 128;
    Layout layout = randomLayout(all);
    std::set<Bits> projected, gathered;
    for (Bits element : heldBy(layout, thread))
      projected.insert(compress(element, ~bits));
    for (Bits element = 0; element <= all; ++element)
      if (projected.contains(compress(element, ~bits)))
        gathered.insert(element);
    ASSERT_EQ(heldBy(layout.without(bits), thread), projected);
    ASSERT_EQ(heldBy(layout.gathering(bits), thread), gathered);
  }
}

TEST_F(LayoutLaws, AnExchangeIsOneToOneWithAlignedVectorsAndNoConflicts) {
  for (int trial = 0; trial < trials; ++trial) {
    Bits all = randomTile();
    int bytes = randomBytes();
    Layout from = randomLayout(all), to = randomLayout(all, trial % 2);
    Layout shared = exchangeLayout(from, to, bytes);
    ASSERT_TRUE(shared.isSharedOver(all));
    Bits offset = random() & all;
    ASSERT_EQ(shared.offsetOf(combine(shared.bases(Layout::Offset), offset)), offset);
    for (const Layout &side : {from, to}) {
      SharedAccess access = planSharedAccess(side, shared, bytes);
      Bits first = random() & all & ~unite(access.registers);
      ASSERT_EQ(shared.offsetOf(first) * bytes % access.rowBytes, 0U);
      for (Bits step = 0; step < Bits(access.rowBytes / bytes); ++step)
        ASSERT_EQ(shared.offsetOf(first | combine(access.registers, step)),
                  shared.offsetOf(first) + step);
      ASSERT_EQ(busiestBank(access, shared, bytes), 1U);
    }
  }
}

TEST_F(LayoutLaws, ConflictsAreCountedAsTheBanksWouldHaveThem) {
  for (int trial = 0; trial < trials; ++trial) {
    Bits all = randomTile();
    int bytes = randomBytes();
    Layout shared = Layout::shared(splitBits(all));
    SharedAccess access = planSharedAccess(randomLayout(all), shared, bytes);
    ASSERT_EQ(size_t(bankConflictFactor(access, shared, bytes)),
              busiestBank(access, shared, bytes));
  }
}

TEST_F(LayoutLaws, AWarpExchangeIsOfferedOnlyIfTheWarpHasTheElements) {
  int offered = 0;
  for (int trial = 0; trial < 10 * trials; ++trial) {
    Layout from = randomLayout(127, trial % 4), to = randomLayout(127);
    std::optional<WarpExchange> plan = planWarpExchange(from, to, 4);
    if (!plan)
      continue;
    ++offered;
    Bits thread = random() % 128;
    std::set<Bits> near = heldBy(from, thread);
    for (Bits lane = 0; plan->shuffles && lane < 32; ++lane)
      near.merge(heldBy(from, thread ^ lane));
    ASSERT_TRUE(std::ranges::includes(near, heldBy(to, thread)));
  }
  EXPECT_GT(offered, 50);
}

TEST(Conversion, TakesTheCheapestRoute) {
  Layout from = Layout::distributed(255, {2, 4, 8, 16, 32}, {64, 128});
  auto route = [](const Layout &a, const Layout &b) { return cheapestConversion(a, b, 4).route; };
  EXPECT_EQ(route(from.gathering(2), from), Route::Registers);
  EXPECT_EQ(route(from, Layout::distributed(255, {1, 2, 8, 16, 32}, {64, 128})), Route::Shuffles);
  EXPECT_EQ(route(from, Layout::distributed(255, {2, 4, 8, 16, 64}, {32, 128})),
            Route::SharedMemory);
  // Shuffles could do this one, but would need 32 for each register.
  EXPECT_EQ(route(Layout::distributed(1023, {1, 2, 4, 8, 16}, {0, 0}),
                  Layout::distributed(1023, {32, 64, 128, 256, 512}, {0, 0})),
            Route::SharedMemory);
}

TEST(Panels, XorThePiecesOfARowWithTheLineThatHoldsIt) {
  Shape shape({32, 128});
  for (Bits width : {32, 64, 128}) {
    Layout panels = panelLayout(shape, 1, int(width), 2);
    for (Bits element = 0; element <= shape.all(); ++element) {
      Bits row = element / 128, byte = element % 128 * 2;
      Bits plain = (byte / width * 32 + row) * width + byte % width;
      ASSERT_EQ(panels.offsetOf(element) * 2, plain ^ (plain / 128 % (width / 16) * 16));
    }
  }
}

TEST(Boxes, AreOnePanelWideAndAsTallAsAllowed) {
  using Sides = llvm::SmallVector<std::pair<unsigned, int64_t>>;
  Shape shape({512, 128});
  for (unsigned inner : {0, 1})
    for (int width : {32, 64, 128}) {
      Boxes boxes = cutIntoBoxes(panelLayout(shape, inner, width, 2), shape, inner, 2, 256).value();
      EXPECT_EQ(boxes.swizzleBytes, width);
      EXPECT_EQ(boxes.sides, (Sides{{inner, width / 2}, {1 - inner, inner ? 256 : 128}}));
      EXPECT_FALSE(cutIntoBoxes(panelLayout(shape, inner, width, 2), shape, 1 - inner, 2, 256));
    }
  // Two rows would start in the middle of the pattern in every other stage of a ring.
  EXPECT_FALSE(cutIntoBoxes(panelLayout(Shape({2, 64}), 1, 128, 2), Shape({2, 64}), 1, 2, 256));
  Boxes plain = cutIntoBoxes(Layout::shared(splitBits(shape.all())), shape, 1, 2, 256).value();
  EXPECT_EQ(plain.swizzleBytes, 0);
  EXPECT_EQ(plain.sides, (Sides{{1, 128}, {0, 256}}));
}

TEST(Coalescing, GivesNeighbouringLanesNeighbouringVectors) {
  Shape shape({64, 32});
  heddle::Run down{.dim = 0, .length = 64, .vector = 4};
  Layout layout = coalescedLayout(shape, down, threads);
  EXPECT_EQ(vectorBits(layout, shape, down), 3U * 32);
  EXPECT_EQ(layout.bases(Layout::Lane)[0], 4U * 32);
  // Four instructions, each of sixteen sectors, and each of those as dear as three banks' passes.
  EXPECT_EQ(globalAccessCost(layout, shape, down, 4), 3 * 4 * (1 + 16));
}

} // namespace
} // namespace heddle
