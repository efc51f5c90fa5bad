// Matrix instructions against a plain matmul. Operands are placed element by element, with the
// index formulas of the ISA's text, and hold small integers so that every result is exact.
#include "Rig.h"

#include "simulator/Floats.h"

namespace heddle::sim::test {
namespace {

int valueOfA(unsigned row, unsigned k) {
  return static_cast<int>((row * 7 + k * k + row * k) % 9) - 4;
}
int valueOfB(unsigned k, unsigned column) {
  return static_cast<int>((k * 5 + column * 3 + k * column) % 7) - 3;
}
int valueOfC(unsigned row, unsigned column) { return static_cast<int>(row + 2 * column); }

int productAt(unsigned row, unsigned column, unsigned depth) {
  int sum = 0;
  for (unsigned k = 0; k < depth; ++k)
    sum += valueOfA(row, k) * valueOfB(k, column);
  return sum;
}

struct Element {
  std::string_view name;
  unsigned bytes;
  std::optional<FloatFormat> format;

  void put(Words &memory, size_t byte, int value) const {
    uint64_t bits = format ? format->encode(value) : value;
    // Rounding these low bits, and not ignoring them, would change the result.
    bits |= name == "tf32" ? 0x1fff : 0;
    std::memcpy(reinterpret_cast<char *>(memory.data()) + byte, &bits, bytes);
  }
};

const Element f16{"f16", 2, float16};
const Element bf16{"bf16", 2, bfloat16};
const Element tf32{"tf32", 4, float32};
const Element e4m3{"e4m3", 1, floatE4M3};
const Element e5m2{"e5m2", 1, floatE5M2};
const Element s8{"s8", 1};
const Element f32{"f32", 4, float32};
const Element s32{"s32", 4};
const Element f64{"f64", 8, float64};

/// Each thread has this many bytes in `in` and in `out`: A, B and C, at multiples of `part`.
constexpr size_t part = 64;
constexpr size_t record = 3 * part;

std::string registers(std::string_view name, unsigned first, unsigned count) {
  std::string list;
  for (unsigned i = 0; i < count; ++i)
    list += concat(i == 0 ? "{" : ", ", name, first + i);
  return list + "}";
}

/// Moves `x0`, `x1`... from or to a thread's record.
std::string moveRecord(bool stores, unsigned bytes) {
  std::string code = concat("mad.wide.u32 %rd0, %t, ", record, stores ? ", %out;" : ", %in;");
  for (unsigned i = 0; i < record / bytes; ++i)
    code += stores ? concat("st.global.b", 8 * bytes, " [%rd0+", i * bytes, "], x", i, ";")
                   : concat("ld.global.b", 8 * bytes, " x", i, ", [%rd0+", i * bytes, "];");
  return code;
}

void placeA(Words &memory, unsigned thread, const Element &type, unsigned m, unsigned k) {
  unsigned perRegister = std::max(4 / type.bytes, 1U);
  for (unsigned i = 0; i < m * k / 32; ++i) {
    unsigned reg = i / perRegister;
    unsigned row = thread / 32 * 16 + thread % 32 / 4 + reg % 2 * 8;
    unsigned column = thread % 4 * perRegister + i % perRegister + reg / 2 * 4 * perRegister;
    type.put(memory, thread * record + i * type.bytes, valueOfA(row, column));
  }
}

void placeAccumulator(Words &memory, unsigned thread, const Element &type, unsigned count,
                      const std::function<int(unsigned, unsigned)> &value) {
  for (unsigned i = 0; i < count; ++i)
    type.put(memory, thread * record + 2 * part + i * type.bytes,
             value(thread / 32 * 16 + thread % 32 / 4 + i % 4 / 2 * 8,
                   i / 4 * 8 + thread % 4 * 2 + i % 2));
}

void checkMma(const Element &sum, const Element &a, const Element &b, unsigned m, unsigned k) {
  Rig rig{.in = Words(32 * record / 4), .out = Words(32 * record / 4)};
  for (unsigned t = 0; t < 32; ++t) {
    placeA(rig.in, t, a, m, k);
    unsigned perRegister = std::max(4 / b.bytes, 1U);
    for (unsigned i = 0; i < k / 4; ++i)
      b.put(rig.in, t * record + part + i * b.bytes,
            valueOfB(t % 4 * perRegister + i % perRegister + i / perRegister * 4 * perRegister,
                     t / 4));
    placeAccumulator(rig.in, t, sum, m / 4, valueOfC);
  }
  Words expected = rig.in;
  for (unsigned t = 0; t < 32; ++t)
    placeAccumulator(expected, t, sum, m / 4, [=](unsigned row, unsigned column) {
      return valueOfC(row, column) + productAt(row, column, k);
    });

  unsigned word = std::max(a.bytes, 4U);
  std::string accumulator = registers("x", 2 * part / word, m / 4 * sum.bytes / word);
  std::string instruction =
      concat("mma.sync.aligned.m", m, "n8k", k, ".row.col.", sum.name, ".", a.name, ".", b.name,
             ".", sum.name, " ", accumulator, ",", registers("x", 0, m * k / 32 * a.bytes / word),
             ",", registers("x", part / word, k / 4 * b.bytes / word), ",", accumulator, ";");
  EXPECT_EQ(rig.run(concat(".reg .b", 8 * word, " x<48>;", moveRecord(false, word), instruction,
                           moveRecord(true, word), "ret;")),
            expected)
      << instruction;
  EXPECT_EQ(rig.counters.matrixFlops, 2 * m * 8 * k);
}

TEST(Matrix, WarpMmas) {
  for (unsigned depthBytes : {16, 32}) {
    checkMma(f32, f16, f16, 16, depthBytes / 2);
    checkMma(f16, f16, f16, 16, depthBytes / 2);
    checkMma(f32, bf16, bf16, 16, depthBytes / 2);
    checkMma(f32, tf32, tf32, 16, depthBytes / 4);
    checkMma(f32, e4m3, e5m2, 16, depthBytes);
    checkMma(f16, e5m2, e4m3, 16, depthBytes);
    checkMma(s32, s8, s8, 16, depthBytes);
  }
  checkMma(s32, s8, s8, 8, 16);
  checkMma(f64, f64, f64, 8, 4);
  for (unsigned k : {4, 8, 16})
    checkMma(f64, f64, f64, 16, k);
}

TEST(Matrix, IntegerAccumulatorsWrapOrSaturate) {
  auto run = [](std::string_view modifiers) {
    return Rig().run(concat("mma.sync.aligned.m8n8k16.row.col", modifiers,
                            " {%r0, %r1}, {-1}, {0x01010101}, {0x7fffffff, 0};"))[0];
  };
  EXPECT_EQ(run(".s32.s8.s8.s32"), 0x7fffffffU - 16);
  EXPECT_EQ(run(".s32.u8.s8.s32"), 0x7fffffffU + 16 * 255);
  EXPECT_EQ(run(".satfinite.s32.u8.s8.s32"), 0x7fffffffU);
}

TEST(Matrix, AnMmaNeedsTheWholeWarp) {
  EXPECT_TRUE(
      contains(Rig{.threads = 16}.fail(
                   Status::Fault,
                   "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%r0, %r1}, {0}, {0}, {0, 0};"),
               "every lane of the warp"));
}

TEST(Matrix, TilesMoveBetweenSharedMemoryAndRegisters) {
  // Element i of shared memory is i, and lane t points at row 31 - t.
  std::string fill = R"(
    mov.u32 %r1, %t;
    fill: mad.lo.u32 %r2, %r1, 2, %s; st.shared.u16 [%r2], %r1; add.u32 %r1, %r1, 32;
    setp.lt.u32 %p0, %r1, 256; @%p0 bra fill;
    sub.u32 %r9, 31, %t; mad.lo.u32 %r9, %r9, 16, %s;)";
  auto at = [](uint32_t tile, uint32_t row, uint32_t column) {
    return (31 - 8 * tile - row) * 8 + column;
  };
  auto plain = [&](uint32_t tile) {
    return tabulate(32, [&](uint32_t t) {
      return at(tile, t / 4, t % 4 * 2) | at(tile, t / 4, t % 4 * 2 + 1) << 16;
    });
  };
  auto turned = [&](uint32_t tile) {
    return tabulate(32, [&](uint32_t t) {
      return at(tile, t % 4 * 2, t / 4) | at(tile, t % 4 * 2 + 1, t / 4) << 16;
    });
  };
  std::string load = fill + "ldmatrix.sync.aligned.m8n8.shared.b16";
  EXPECT_EQ(Rig().run(load + ".x1 {%r0}, [%r9];"), plain(0));
  EXPECT_EQ(Rig().run(load + ".x4 {%r1, %r2, %r0, %r3}, [%r9];"), plain(2));
  EXPECT_EQ(Rig().run(load + ".x2.trans {%r1, %r0}, [%r9];"), turned(1));
  EXPECT_EQ(Rig().run(load + ".x1 {%r1}, [%r9]; movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r1;"),
            turned(0));
  EXPECT_EQ(
      Rig().run(
          load +
          ".x2 {%r1, %r2}, [%r9]; stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%r9], {%r2, %r1};"
          "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%r9];"),
      turned(1));
}

/// One `wgmma` of 64 by 16, with A and B at these offsets in shared memory.
struct WarpgroupMma {
  static constexpr unsigned columns = 16;
  static constexpr unsigned bOffset = 16384;
  static constexpr unsigned sharedBytes = 24576;
  static constexpr unsigned records = 128 * record;

  Element type = f16;
  Element sum = f32;
  /// The swizzle's width in bytes, or 16 for none.
  unsigned span = 128;
  bool aInRegisters = false;
  bool transposesA = false;
  bool transposesB = false;
  std::string_view scales = "1, 1, 1";
  std::string_view before;
  std::string_view after = "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;";

  unsigned depth() const { return 32 / type.bytes; }
  /// Gaps between the parts of a matrix, so that neither offset can stand in for the other.
  unsigned leadingOffset() const { return span == 16 ? 2304 : 3072; }
  static constexpr unsigned strideOffset = 1024;

  /// The table of canonical layouts, in bytes.
  unsigned offsetOf(unsigned row, unsigned k, bool transposed) const {
    unsigned chunk = 16 / type.bytes;
    unsigned offset = 0;
    if (transposed && span == 16)
      offset = row % chunk * type.bytes + row / chunk * strideOffset + k % 8 * 16 +
               k / 8 * leadingOffset();
    else if (transposed)
      offset = row * type.bytes % span + row * type.bytes / span * leadingOffset() + k % 8 * span +
               k / 8 * strideOffset;
    else
      offset = row % 8 * span + row / 8 * strideOffset + k % chunk * type.bytes +
               k / chunk * (span == 16 ? leadingOffset() : 16);
    return offset ^ (offset / 128 % (span / 16)) * 16;
  }

  std::string descriptor(std::string_view reg, unsigned offset) const {
    uint64_t mode = span == 16 ? 0 : 8 - std::countr_zero(span);
    return concat("add.u32 %r1, %s, ", offset, "; shr.u32 %r1, %r1, 4; cvt.u64.u32 ", reg,
                  ", %r1; or.b64 ", reg, ", ", reg, ", ",
                  mode << 62 | uint64_t{strideOffset / 16} << 32 | leadingOffset() / 16 << 16, ";");
  }

  std::string code() const {
    std::string operands =
        concat(registers("x", 2 * part / 4, columns / 2 * sum.bytes / 4), ", ",
               aInRegisters ? registers("x", 0, 4) : "%rd1", ", %rd2, ", sum.format ? scales : "1");
    if (type.bytes == 2)
      operands +=
          concat(aInRegisters ? "" : concat(", ", int{transposesA}), ", ", int{transposesB});
    return concat(".reg .b32 x<48>; shl.b32 %r1, %t, 2;"
                  "copy: cvt.u64.u32 %rd0, %r1; add.u64 %rd0, %rd0, %in; ld.global.u32 %r2, [%rd0+",
                  records,
                  "]; add.u32 %r3, %r1, %s; st.shared.u32 [%r3], %r2; add.u32 %r1, %r1, 512; "
                  "setp.lt.u32 %p0, %r1, ",
                  sharedBytes, "; @%p0 bra copy; fence.proxy.async; bar.sync 0;",
                  moveRecord(false, 4), descriptor("%rd1", 0), descriptor("%rd2", bOffset), before,
                  "wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n16k", depth(), ".",
                  sum.name, ".", type.name, ".", type.name, " ", operands, ";", after,
                  moveRecord(true, 4), "ret;");
  }

  /// Whether the result is `cFactor * C + productFactor * A * B`.
  bool gives(int cFactor, int productFactor) const {
    Rig rig{.threads = 128,
            .sharedBytes = sharedBytes,
            .in = Words((records + sharedBytes) / 4),
            .out = Words(records / 4)};
    for (unsigned k = 0; k < depth(); ++k) {
      for (unsigned row = 0; row < 64 && !aInRegisters; ++row)
        type.put(rig.in, records + offsetOf(row, k, transposesA), valueOfA(row, k));
      for (unsigned column = 0; column < columns; ++column)
        type.put(rig.in, records + bOffset + offsetOf(column, k, transposesB), valueOfB(k, column));
    }
    for (unsigned t = 0; t < 128; ++t) {
      if (aInRegisters)
        placeA(rig.in, t, type, 16, depth());
      placeAccumulator(rig.in, t, sum, columns / 2, valueOfC);
    }
    Words expected(rig.in.begin(), rig.in.begin() + records / 4);
    for (unsigned t = 0; t < 128; ++t)
      placeAccumulator(expected, t, sum, columns / 2, [&](unsigned row, unsigned column) {
        return cFactor * valueOfC(row, column) + productFactor * productAt(row, column, depth());
      });
    return rig.run(code()) == expected;
  }
};

TEST(Matrix, WarpgroupMmasInEveryLayout) {
  for (unsigned span : {16, 32, 64, 128}) {
    for (bool inRegisters : {false, true}) {
      SCOPED_TRACE(concat("span ", span, inRegisters ? ", A in registers" : ""));
      for (auto [type, sum] : {std::pair(f16, f16), std::pair(bf16, f32), std::pair(tf32, f32),
                               std::pair(e4m3, f32), std::pair(e5m2, f16), std::pair(s8, s32)})
        EXPECT_TRUE((WarpgroupMma{type, sum, span, inRegisters}.gives(1, 1))) << type.name;
      EXPECT_TRUE((WarpgroupMma{f16, f32, span, inRegisters, true, false}.gives(1, 1)));
      EXPECT_TRUE((WarpgroupMma{f16, f32, span, inRegisters, false, true}.gives(1, 1)));
    }
  }
}

TEST(Matrix, WarpgroupScales) {
  EXPECT_TRUE(WarpgroupMma{.scales = "0, 1, 1"}.gives(0, 1));
  EXPECT_TRUE(WarpgroupMma{.scales = "%p0, -1, 1"}.gives(0, -1));
  EXPECT_TRUE(WarpgroupMma{.scales = "!%p0, -1, -1"}.gives(1, 1));
}

TEST(Matrix, AWarpgroupMmaHappensAtTheWaitThatRetiresIt) {
  EXPECT_TRUE(WarpgroupMma{.after = "wgmma.wait_group.sync.aligned 0;"}.gives(1, 0));
  EXPECT_TRUE(
      WarpgroupMma{.after = "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;"}
          .gives(1, 0));
  EXPECT_FALSE(WarpgroupMma{.after = "wgmma.commit_group.sync.aligned; st.shared.u32 [smem], 0; "
                                     "wgmma.wait_group.sync.aligned 0;"}
                   .gives(1, 1));
}

TEST(Matrix, AnOperandMustBeInPlaceWhenTheMmaStarts) {
  std::string_view wait = "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;";
  for (auto [remove, restore] :
       {std::pair("mov.b32 %r9, x0; mov.b32 x0, 0;", "mov.b32 x0, %r9;"),
        std::pair("ld.shared.u32 %r9, [smem+16384]; st.shared.u32 [smem+16384], 0;",
                  "st.shared.u32 [smem+16384], %r9;")}) {
    EXPECT_TRUE(
        (WarpgroupMma{.aInRegisters = true, .before = concat(remove, restore)}.gives(1, 1)));
    EXPECT_FALSE(
        (WarpgroupMma{.aInRegisters = true, .before = remove, .after = concat(restore, wait)}.gives(
            1, 1)));
  }
}

TEST(Matrix, ADescriptorIsCheckedLikeAnAddress) {
  std::string code =
      "mov.b64 %rd0, 0x4000004000000040; wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {%r0, "
      "%r1, %r2, %r3}, %rd0, %rd0, 0, 1, 1;";
  EXPECT_TRUE(contains(Rig{.threads = 128}.fail(Status::Fault, code), "out-of-bounds shared load"));
  EXPECT_TRUE(contains(Rig{.threads = 64}.fail(Status::Fault, code), "whole warpgroup"));
}

} // namespace
} // namespace heddle::sim::test
