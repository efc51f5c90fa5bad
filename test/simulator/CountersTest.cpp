#include "Rig.h"

namespace heddle::sim::test {
namespace {

/// What the body adds to the rig's own work.
uint64_t cost(uint64_t Counters::*counter, std::string_view body, uint32_t threads = 32) {
  Rig with{.threads = threads, .sharedBytes = 16384, .in = Words(4096)};
  Rig without = with;
  without.run("ret;");
  with.run(concat(body, "ret;"));
  return with.counters.*counter - without.counters.*counter;
}

TEST(Counters, WarpInstructions) {
  auto instructions = [](std::string_view body, uint32_t threads = 32) {
    return cost(&Counters::warpInstructions, body, threads);
  };
  EXPECT_EQ(instructions("mov.u32 %r1, %t; mov.b64 %rd0, {%r1, %t}; ld.param.u64 %rd0, [in];"), 0U);
  EXPECT_EQ(instructions("add.u32 %r1, %t, 1; bar.sync 0;", 96), 6U);
  EXPECT_EQ(instructions("setp.gt.u32 %p0|%p1, %t, 99; @%p0 ld.global.s8 %rd0, [%in];"), 2U);
  // Each side of a branch counts, and a wait counts once however long it is.
  EXPECT_EQ(
      instructions(
          "setp.lt.u32 %p0, %t, 9; @%p0 bra a; bar.warp.sync -1; bra b; a: bar.warp.sync -1; b:"),
      5U);
}

TEST(Counters, GlobalSectors) {
  auto sectors = [](unsigned stride, std::string_view access) {
    return cost(&Counters::globalSectors,
                concat("add.u64 %rd0, %in, 31; and.b64 %rd0, %rd0, -32; xor.b32 %r1, %t, 5;"
                       "mad.wide.u32 %rd0, %r1, ",
                       stride, ", %rd0;", access));
  };
  EXPECT_EQ(sectors(0, "ld.global.u32 %r0, [%rd0];"), 1U);
  EXPECT_EQ(sectors(4, "ld.u32 %r0, [%rd0];"), 4U);
  EXPECT_EQ(sectors(4, "st.global.u32 [%rd0+4], 0;"), 5U);
  EXPECT_EQ(sectors(64, "red.global.add.u32 [%rd0], 1;"), 32U);
  EXPECT_EQ(
      sectors(16, "setp.lt.u32 %p0, %t, 8; cp.async.cg.shared.global [smem], [%rd0], 16, %p0;"),
      12U);
}

TEST(Counters, BankConflicts) {
  auto conflicts = [](unsigned stride, std::string_view access) {
    return cost(&Counters::sharedBankConflicts,
                concat("mad.lo.u32 %r9, %t, ", stride, ", %s;", access));
  };
  EXPECT_EQ(conflicts(0, "ld.shared.u32 %r0, [%r9];"), 0U);
  EXPECT_EQ(conflicts(1, "ld.shared.u8 %r0, [%r9];"), 0U);
  EXPECT_EQ(conflicts(8, "ld.shared.u32 %r0, [%r9];"), 1U);
  EXPECT_EQ(conflicts(128, "st.shared.u32 [%r9], 0;"), 31U);
  EXPECT_EQ(conflicts(132, "st.shared.u32 [%r9], 0;"), 0U);
  EXPECT_EQ(conflicts(8, "ld.shared.u64 %rd0, [%r9];"), 0U);
  EXPECT_EQ(conflicts(16, "ld.shared.u64 %rd0, [%r9];"), 2U);
  EXPECT_EQ(conflicts(16, "ld.shared.v2.u64 {%rd0, %rd1}, [%r9];"), 0U);
  EXPECT_EQ(conflicts(32, "cp.async.cg.shared.global [%r9], [%in], 16;"), 4U);
  EXPECT_EQ(conflicts(128, "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r0, %r1}, [%r9];"), 14U);
  EXPECT_EQ(conflicts(144, "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%r9], {0, 0, 0, 0};"), 0U);
}

TEST(Counters, LoopConflictsAreThoseOfTheInnermostLoopWithAnMma) {
  std::string conflict = "ld.shared.u32 %r0, [%r9];";
  std::string mma = "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%r0, %r1}, {0}, {0}, {0, 0};";
  auto loop = [](unsigned count, std::string_view body) {
    return concat("{ .reg .b32 i; .reg .pred p; mov.u32 i, 0; top:", body,
                  "add.u32 i, i, 1; setp.lt.u32 p, i, ", count, "; @p bra top; }");
  };
  auto inLoop = [](const std::string &body) {
    return cost(&Counters::loopBankConflicts, "mad.lo.u32 %r9, %t, 8, %s;" + body);
  };
  EXPECT_EQ(inLoop(conflict + mma + loop(3, conflict)), 0U);
  EXPECT_EQ(inLoop(conflict + loop(3, conflict + mma) + conflict), 3U);
  EXPECT_EQ(inLoop(loop(2, conflict + mma + loop(3, conflict + mma))), 6U);
  EXPECT_EQ(inLoop(loop(2, mma + loop(5, conflict))), 10U);
}

} // namespace
} // namespace heddle::sim::test
