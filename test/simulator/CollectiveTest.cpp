// Shuffles, votes and barriers.
#include "Rig.h"

namespace heddle::sim::test {
namespace {

void check(std::string_view code, const std::function<uint32_t(uint32_t)> &expected) {
  EXPECT_EQ(Rig().run(code), tabulate(32, expected)) << code;
}

TEST(Collective, Shuffles) {
  check("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", [](uint32_t t) { return t ^ 5; });
  check("mov.u32 %r0, %t; shfl.sync.up.b32 %r0, %r0, 3, 0, -1;",
        [](uint32_t t) { return t < 3 ? t : t - 3; });
  check("shfl.sync.down.b32 %r0, %t, 3, 0x181f, -1;",
        [](uint32_t t) { return t % 8 < 5 ? t + 3 : t; });
  check("shfl.sync.idx.b32 %r0, %t, 18, 0x101f, -1;", [](uint32_t t) { return t / 16 * 16 + 2; });
  check("shfl.sync.up.b32 %r1|%p0, %t, 1, 0x1c00, -1; selp.u32 %r0, 1, 0, %p0;",
        [](uint32_t t) { return t % 4 != 0; });
}

TEST(Collective, VotesMatchesAndReductions) {
  check("setp.lt.u32 %p0, %t, 4; vote.sync.ballot.b32 %r0, !%p0, -1;",
        [](uint32_t) { return 0xfffffff0; });
  check("match.any.sync.b32 %r0, %b, -1;", [](uint32_t) { return 0xffffffff; });
  check("and.b32 %r1, %t, 1; match.any.sync.b32 %r0, %r1, -1;",
        [](uint32_t t) { return 0x55555555U << t % 2; });
  check("match.all.sync.b64 %r0|%p0, %mine, -1;", [](uint32_t) { return 0; });
  check("redux.sync.add.u32 %r0, %t, -1;", [](uint32_t) { return 496; });
  check("sub.u32 %r1, %t, 4; redux.sync.min.s32 %r0, %r1, -1;", [](uint32_t) { return -4U; });
  check("sub.u32 %r1, %t, 4; redux.sync.max.u32 %r0, %r1, -1;", [](uint32_t) { return -1U; });
  check("elect.sync %r1|%p0, -1; selp.u32 %r0, 9, %r1, %p0;",
        [](uint32_t t) { return t == 0 ? 9 : 0; });
}

TEST(Collective, EachGroupOfLanesHasItsOwnMask) {
  std::string halves = "and.b32 %r1, %t, 16; shl.b32 %r1, 0xffff, %r1; setp.lt.u32 %p0, %t, 20;";
  check(halves + "vote.sync.all.pred %p1, %p0, %r1; selp.u32 %r0, 1, 0, %p1;",
        [](uint32_t t) { return t < 16; });
  check(halves + "vote.sync.uni.pred %p1, !%p0, %r1; selp.u32 %r0, 1, 0, %p1;",
        [](uint32_t t) { return t < 16; });
  check(halves + "vote.sync.any.pred %p1, !%p0, %r1; selp.u32 %r0, 1, 0, %p1;",
        [](uint32_t t) { return t >= 16; });
}

TEST(Collective, LanesConvergeFromDifferentBranches) {
  check(R"(
    setp.lt.u32 %p0, %t, 16; @%p0 bra low;
    add.u32 %r1, %t, 100; shfl.sync.bfly.b32 %r0, %r1, 16, 31, -1; shfl.sync.bfly.b32 %r0, %r0, 17, 31, -1; bra done;
    low: shfl.sync.bfly.b32 %r0, %t, 16, 31, -1; shfl.sync.bfly.b32 %r0, %r0, 17, 31, -1;
    done:)",
        [](uint32_t t) { return (t ^ 1) + (t < 16 ? 0 : 100); });
}

TEST(Collective, LanesThatExitAreNotAwaited) {
  check("setp.ge.u32 %p0, %t, 4; @%p0 bra out; redux.sync.add.u32 %r0, %t, -1; st.global.u32 "
        "[%mine], %r0; out: ret;",
        [](uint32_t t) { return t < 4 ? 6 : 0; });
}

TEST(Collective, ALaneOutsideItsOwnMaskIsAFault) {
  EXPECT_TRUE(contains(Rig().fail(Status::Fault, "bar.warp.sync 0xffff;"), "lane 16"));
}

/// Each thread reads the word that the thread `distance` after it wrote.
std::string handOver(int distance, std::string_view barrier) {
  return concat("mad.lo.u32 %r1, %t, 4, %s; st.shared.u32 [%r1], %t;", barrier, "add.u32 %r1, %t, ",
                distance,
                "; max.s32 %r1, %r1, 0; min.s32 %r1, %r1, 127; mad.lo.u32 %r1, %r1, 4, %s; "
                "ld.shared.u32 %r0, [%r1];");
}

TEST(Collective, AMissingBarrierShowsInEitherDirection) {
  for (int distance : {32, -32}) {
    Words expected =
        tabulate(256, [=](uint32_t t) { return std::clamp<int>(t % 128 + distance, 0, 127); });
    EXPECT_EQ((Rig{.blocks = 2, .threads = 128}.run(handOver(distance, "bar.sync 0;"))), expected);
    EXPECT_NE((Rig{.blocks = 2, .threads = 128}.run(handOver(distance, ""))), expected);
  }
}

TEST(Collective, NamedBarriersPairAProducerWithAConsumer) {
  Words out = Rig{.threads = 96}.run(R"(
    mov.u32 %r0, 0; mov.u32 %r1, 1; shr.u32 %r2, %t, 5;
    setp.eq.u32 %p0, %r2, 0; @%p0 bra consume;
    setp.eq.u32 %p0, %r2, 1; @%p0 bra done;
    produce: st.shared.u32 [smem], %r1; bar.arrive 1, 64; bar.sync 2, 64;
    add.u32 %r1, %r1, 1; setp.le.u32 %p0, %r1, 4; @%p0 bra produce; bra done;
    consume: bar.sync 1, 64; ld.shared.u32 %r3, [smem]; mad.lo.u32 %r0, %r0, 10, %r3; bar.arrive 2, 64;
    setp.lt.u32 %p0, %r3, 4; @%p0 bra consume;
    done:)");
  EXPECT_EQ(out, tabulate(96, [](uint32_t t) { return t < 32 ? 1234 : 0; }));
}

TEST(Collective, BarriersReduceOverTheThreadsThatAreLeft) {
  Words out = Rig{.threads = 100}.run(R"(
    setp.lt.u32 %p0, %t, 40; @%p0 exit;
    setp.lt.u32 %p0, %t, 70; bar.red.popc.u32 %r0, 0, %p0;
    bar.red.and.pred %p1, 0, %p0; @%p1 add.u32 %r0, %r0, 100;
    barrier.red.or.pred %p1, 0, !%p0; @%p1 add.u32 %r0, %r0, 1000;)");
  EXPECT_EQ(out, tabulate(100, [](uint32_t t) { return t < 40 ? 0 : 1030; }));
}

TEST(Collective, ADeadlockSaysWhatEachWarpWaitsFor) {
  std::string message =
      Rig{.threads = 64}.fail(Status::Fault, "shr.u32 %r1, %t, 5;\nbar.sync %r1, 64;");
  EXPECT_EQ(message,
            "test.ptx:4:1: error: deadlock: no warp can go on (kernel 'k', block [0, 0, 0])\n"
            "test.ptx:4:1: note: warp 0 waits at barrier 0\n"
            "test.ptx:4:1: note: warp 1 waits at barrier 1\n");
  message = Rig().fail(Status::Fault, "setp.lt.u32 %p0, %t, 8; @%p0 bar.warp.sync -1; bar.sync 0;");
  EXPECT_TRUE(contains(message, "warp 0 (lanes 0xff) waits for lanes 0xffffff00"));
}

} // namespace
} // namespace heddle::sim::test
