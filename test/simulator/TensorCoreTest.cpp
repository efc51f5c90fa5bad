// What `tcgen05.mma`, `.cp` and `.shift` leave in tensor memory, in the forms that stock Triton
// does not use, and what they refuse.
#include "TensorRig.h"

#include <bit>
#include <random>

namespace heddle::sim::test {
namespace {

constexpr unsigned lanes = 128, columns = 64, operandWords = operandBytes / 4;

/// All that a block holds.
struct Contents {
  std::array<std::array<float, operandWords>, 2> operands;
  std::array<std::array<float, columns>, lanes> cells;

  float &at(unsigned operand, unsigned row, unsigned k) {
    return operands[operand][k / 4 * operandWords / 2 + row * 4 + k % 4];
  }
};

class TensorCore : public TensorRig {
protected:
  void SetUp() override {
    TensorRig::SetUp();
    std::minstd_rand random(0);
    for (Contents &block : before) {
      for (auto &operand : block.operands)
        std::ranges::generate(operand, [&] { return float(random() % 15) - 7; });
      for (auto &lane : block.cells)
        std::ranges::generate(lane, [&] { return float(random() % 15) - 7; });
    }
    expected = before;
  }

  void usePair() {
    rig.blocks = 2;
    rig.attributes = ".reqnctapercluster 2 .explicitcluster";
  }

  /// The first thread of all does the work. %p1 is true and %p2 false.
  std::string wrap(std::string_view work) {
    rig.in.resize(sizeof before / 4);
    std::memcpy(rig.in.data(), &before, sizeof before);
    rig.out = Words(size_t{rig.blocks} * lanes * columns);
    auto forEach = [](unsigned count, std::string_view body) {
      return concat("{ mov.u32 %r2, 0; again: add.u32 %r3, %r11, %r2;", body,
                    "add.u32 %r2, %r2, 1; setp.lt.u32 %p0, %r2, ", count, "; @%p0 bra again; }");
    };
    return concat(
        allocate(columns, rig.blocks), "mad.wide.u32 %rd4, %b, ", sizeof(Contents), ", %in;",
        forEach(2 * operandWords / lanes,
                concat("mad.lo.u32 %r4, %r2, 128, %t; mad.wide.u32 %rd5, %r4, 4, %rd4;"
                       "ld.global.u32 %r5, [%rd5]; mad.lo.u32 %r4, %r4, 4, %s; st.shared.u32 [%r4+",
                       operandsAt, "], %r5;")),
        forEach(columns,
                concat("mad.lo.u32 %r4, %t, 64, %r2; mad.wide.u32 %rd5, %r4, 4, %rd4;"
                       "ld.global.u32 %r5, [%rd5+",
                       2 * operandBytes, "]; tcgen05.st.sync.aligned.32x32b.x1.b32 [%r3], {%r5};")),
        awaitStores, "fence.proxy.async;", barrierWithFences(rig.blocks),
        "setp.eq.u32 %p1, %n, 0; setp.ne.u32 %p2, %n, 0; @%p2 bra issued;", work,
        "tcgen05.commit.cta_group::", rig.blocks,
        ".mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%s+1024], ",
        2 * rig.blocks - 1, "; issued:", awaitPhase(0), fenceAfter,
        forEach(columns, concat("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r5}, [%r3];", awaitLoads,
                                "mad.lo.u32 %r4, %n, 64, %r2; mad.wide.u32 %rd5, %r4, 4, %out;"
                                "st.global.u32 [%rd5], %r5;")),
        release(columns, rig.blocks), "ret;");
  }

  /// Compares every cell with `expected`, and then starts afresh.
  void check(std::string_view work) {
    Words out = rig.run(concat(prologue, wrap(work)));
    EXPECT_TRUE(rig.warnings.empty()) << rig.warnings[0].message;
    for (unsigned i = 0; i < out.size(); ++i)
      ASSERT_EQ(out[i], std::bit_cast<uint32_t>(cell(i / columns, i % columns)))
          << work << " at lane " << i / columns << ", column " << i % columns;
    expected = before;
  }

  /// The second block's lanes follow the first's.
  float &cell(unsigned lane, unsigned column) {
    return expected[lane / lanes].cells[lane % lanes][column];
  }

  float product(unsigned aBlock, unsigned row, unsigned bBlock, unsigned column) {
    float sum = 0;
    for (unsigned k = 0; k < 8; ++k)
      sum += before[aBlock].at(0, row, k) * before[bBlock].at(1, column, k);
    return sum;
  }

  static void forEachCell(unsigned rows, unsigned count,
                          const std::function<void(unsigned, unsigned)> &visit) {
    for (unsigned i = 0; i < rows * count; ++i)
      visit(i / count, i % count);
  }

  std::string mma(uint32_t descriptor, std::string_view rest = "%p1",
                  std::string_view operands = "[%r10], %rd2", std::string_view kind = "tf32") {
    return concat("tcgen05.mma.cta_group::", rig.blocks, ".kind::", kind, " ", operands, ", %rd3, ",
                  descriptor, ", ", rest, ";");
  }

  std::array<Contents, 2> before, expected;
};

TEST_F(TensorCore, AddsToAnAccumulatorOrReplacesIt) {
  forEachCell(128, 24, [&](unsigned i, unsigned j) { cell(i, j) += product(0, i, 0, j); });
  check(mma(describeTf32(128, 24)));
  EXPECT_EQ(rig.counters.matrixFlops, 2U * 128 * 24 * 8);
  forEachCell(128, 8, [&](unsigned i, unsigned j) { cell(i, j + 4) = 0 + product(0, i, 0, j); });
  check(mma(describeTf32(128, 8), "%p2", "[%r10+4], %rd2"));
}

TEST_F(TensorCore, NegatesScalesAndSkipsLanes) {
  forEachCell(128, 8, [&](unsigned i, unsigned j) {
    if (i != 1 && i != 127)
      cell(i, j) = cell(i, j) / 4 - product(0, i, 0, j);
  });
  check(mma(describeTf32(128, 8) | 1 << 13, "{2, 0, 0, 0x80000000}, %p1, 2"));
}

TEST_F(TensorCore, PutsHalfAsManyRowsInHalfOfEachQuarter) {
  for (unsigned first : {0, 16}) {
    forEachCell(64, 16, [&](unsigned i, unsigned j) {
      cell(i / 16 * 32 + first + i % 16, j) += product(0, i, 0, j);
    });
    check(mma(describeTf32(64, 16), "%p1", concat("[%r10+", first << 16, "], %rd2")));
  }
}

TEST_F(TensorCore, ReadsAFromTensorMemory) {
  forEachCell(128, 16, [&](unsigned i, unsigned j) {
    for (unsigned k = 0; k < 8; ++k)
      cell(i, j) += cell(i, 40 + k) * before[0].at(1, j, k);
  });
  check(mma(describeTf32(128, 16), "%p1", "[%r10], [%r10+40]"));
}

TEST_F(TensorCore, APairSharesB) {
  usePair();
  forEachCell(256, 32, [&](unsigned i, unsigned j) {
    cell(i, j) += product(i / 128, i % 128, j / 16, j % 16);
  });
  check(mma(describeTf32(256, 32)));
  forEachCell(128, 32, [&](unsigned i, unsigned j) {
    cell(i / 64 * 128 + j / 16 * 64 + i % 64, j % 16) += product(i / 64, i % 64, j / 16, j % 16);
  });
  check(mma(describeTf32(128, 32)));
}

TEST_F(TensorCore, CopiesInEachShape) {
  struct Case {
    std::string_view shape;
    unsigned words;
    unsigned (*rowOf)(unsigned);
  };
  for (const Case &one : std::initializer_list<Case>{
           {"128x256b", 8, [](unsigned lane) { return lane; }},
           {"128x128b", 4, [](unsigned lane) { return lane; }},
           {"64x128b.warpx2::02_13", 4, [](unsigned lane) { return lane % 64; }},
           {"64x128b.warpx2::01_23", 4, [](unsigned lane) { return lane / 64 * 32 + lane % 32; }},
           {"32x128b.warpx4", 4, [](unsigned lane) { return lane % 32; }}}) {
    forEachCell(128, one.words,
                [&](unsigned i, unsigned j) { cell(i, j) = before[0].at(0, one.rowOf(i), j); });
    check(concat("tcgen05.cp.cta_group::1.", one.shape, " [%r10], %rd2;"));
  }
  forEachCell(4, 8, [&](unsigned i, unsigned j) { cell(32 * i, j) = before[0].at(0, i, j); });
  check("tcgen05.cp.cta_group::1.4x256b [%r10], %rd2;");
}

TEST_F(TensorCore, ACopySpreadsPaddedElements) {
  before[0].at(0, 0, 0) = std::bit_cast<float>(0x76543210);
  Words out = rig.run(
      concat(prologue, wrap("tcgen05.cp.cta_group::1.128x128b.b8x16.b4x16_p64 [%r10], %rd2;")));
  EXPECT_EQ(Words(out.begin(), out.begin() + 2), (Words{0x0c080400, 0x1c181410}));
}

TEST_F(TensorCore, ShiftsWithinEachQuarter) {
  forEachCell(128, 8, [&](unsigned i, unsigned j) {
    cell(i, 8 + j) = before[0].cells[i % 32 == 31 ? i : i + 1][8 + j];
  });
  check("tcgen05.shift.cta_group::1.down [%r10+8];");
}

TEST_F(TensorCore, RefusesWhatTheIsaForbids) {
  uint32_t right = describeTf32(128, 16);
  std::vector<std::pair<std::string, std::string_view>> cases = {
      {mma(describeTf32(256, 16)), "shape 256x16"},
      {mma(describeTf32(128, 264)), "shape 128x264"},
      {mma(right | 1 << 6), "sets bit 6"},
      {mma(right | 1 << 2), "sparse"},
      {mma(right ^ 1 << 4), "do not go together"},
      {mma(right, "%p1", "[%r10], %rd2", "f16"), "a type that this kind lacks"},
      {mma(right | 1 << 15), "atoms of 32 bytes"},
      {mma(right | 1 << 15, "%p1", "[%r10], [%r10+32]"), "cannot be transposed"},
      {mma(right, "%p1", "[%r10+0x100000], %rd2"), "cannot start at lane 16"},
      {mma(describeTf32(128, 72)), "not all allocated"},
      {"xor.b64 %rd2, %rd2, 0x400000000000;" + mma(right), "bits 46 to 48"},
      {"add.u64 %rd3, %rd3, 256;" + mma(right), "out-of-bounds"}};
  for (const auto &[work, message] : cases)
    EXPECT_TRUE(contains(faultOf(wrap(work)), message));
  EXPECT_TRUE(
      contains(faultOf(wrap("tcgen05.cp.cta_group::2.128x128b [%r10], %rd2;"), Status::Refused),
               "must agree"));
  usePair();
  EXPECT_TRUE(contains(faultOf(wrap(mma(describeTf32(256, 24)))), "shape 256x24"));
}

} // namespace
} // namespace heddle::sim::test
