// Divergence, calls, and progress between lanes, warps and blocks.
#include "Rig.h"

namespace heddle::sim::test {
namespace {

TEST(Control, LanesReconvergeAfterNestedBranches) {
  Words out = Rig().run(R"(
    setp.lt.u32 %p0, %t, 8;  @%p0 bra low;
    setp.lt.u32 %p1, %t, 16; @%p1 bra inner;
    add.u32 %r1, %t, 1;
    inner: activemask.b32 %r2; bra done;
    low: activemask.b32 %r2;
    done: activemask.b32 %r3; xor.b32 %r0, %r2, %r3;)");
  EXPECT_EQ(out, tabulate(32, [](uint32_t t) { return t < 8 ? 0xffffff00 : 0xff; }));
}

TEST(Control, LanesReconvergeAfterLoopsOfDifferentLengths) {
  Words out = Rig().run(R"(
    mov.u32 %r1, 0; mov.u32 %r2, 0;
    loop: add.u32 %r2, %r2, %r1; add.u32 %r1, %r1, 1; setp.le.u32 %p0, %r1, %t; @%p0 bra loop;
    activemask.b32 %r3; and.b32 %r0, %r2, %r3;)");
  EXPECT_EQ(out, tabulate(32, [](uint32_t t) { return t * (t + 1) / 2; }));
}

TEST(Control, AWayToATrapDoesNotPreventReconvergence) {
  Words out = Rig().run(R"(
    setp.lt.u32 %p0, %t, 8; @%p0 bra done;
    setp.lt.u32 %p1, %t, 99; @%p1 bra done;
    trap;
    done: activemask.b32 %r0;)");
  EXPECT_EQ(out, Words(32, 0xffffffff));
}

TEST(Control, IndexedBranch) {
  Words out = Rig().run(R"(
    rem.u32 %r1, %t, 3; table: .branchtargets a, b, c; brx.idx %r1, table;
    a: mov.u32 %r2, 10; bra done;
    b: mov.u32 %r2, 20; bra done;
    c: mov.u32 %r2, 30;
    done: activemask.b32 %r3; add.u32 %r0, %r2, %r3;)");
  EXPECT_EQ(out, tabulate(32, [](uint32_t t) { return t % 3 * 10 + 9; }));
  EXPECT_TRUE(contains(Rig().fail(Status::Fault, "l: .branchtargets a; brx.idx %t, l; a:"),
                       "target 1 of 1"));
}

constexpr std::string_view fibonacci = R"(
  .func (.param .b32 result) fib(.param .b32 n) {
    .reg .b32 %r<4>; .reg .pred %p;
    ld.param.b32 %r0, [n]; st.param.b32 [result], %r0;
    setp.lt.u32 %p, %r0, 2; @%p ret;
    { .param .b32 a; .param .b32 r; sub.u32 %r1, %r0, 1; st.param.b32 [a], %r1;
      call.uni (r), fib, (a); ld.param.b32 %r2, [r]; }
    { .param .b32 a; .param .b32 r; sub.u32 %r1, %r0, 2; st.param.b32 [a], %r1;
      call.uni (r), fib, (a); ld.param.b32 %r3, [r]; }
    add.u32 %r0, %r2, %r3; st.param.b32 [result], %r0; ret;
  })";

TEST(Control, DivergentRecursion) {
  Words out = Rig{.module = std::string(fibonacci), .threads = 10}.run(
      "{ .param .b32 a; .param .b32 r; st.param.b32 [a], %t; call (r), fib, (a); ld.param.b32 %r0, "
      "[r]; }");
  EXPECT_EQ(out, (Words{0, 1, 1, 2, 3, 5, 8, 13, 21, 34}));
}

TEST(Control, EndlessRecursionIsAFault) {
  EXPECT_TRUE(contains(Rig{.module = ".func f() { call f; }"}.fail(Status::Fault, "call f;"),
                       "stack overflow"));
}

TEST(Control, TheStackGrowsAndShrinks) {
  // Without the restore, the loop would need twice the local memory that there is.
  Words out = Rig{.module = std::string(fibonacci)}.run(R"(
    .param .b32 a; .param .b32 r; mov.u32 %r0, 0; mov.u32 %r1, 0; add.u32 %r2, %t, 1024;
    loop: stacksave.u32 %r3; alloca.u32 %r4, %r2, 16; st.local.u32 [%r4+1020], %t;
    st.param.b32 [a], 2; call (r), fib, (a);
    ld.local.u32 %r5, [%r4+1020]; add.u32 %r0, %r0, %r5; stackrestore.u32 %r3;
    add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 1000; @%p0 bra loop;)");
  EXPECT_EQ(out, tabulate(32, [](uint32_t t) { return 1000 * t; }));
  EXPECT_TRUE(contains(Rig().fail(Status::Fault, "alloca.u64 %rd0, -1;"), "stack overflow"));
}

TEST(Control, CallsThroughATableAndUnderAGuard) {
  Rig rig{.module = R"(
    .func (.reg .b32 y) twice(.reg .b32 x) { add.u32 y, x, x; }
    .func (.reg .b32 y) square(.reg .b32 x) { mul.lo.u32 y, x, x; }
    .global .u64 table[] = {twice, square};)"};
  Words out = rig.run(R"(
    and.b32 %r1, %t, 1; mov.u64 %rd0, table; mad.wide.u32 %rd0, %r1, 8, %rd0; ld.global.u64 %rd1, [%rd0];
    mov.u32 %r0, 7; setp.lt.u32 %p0, %t, 20;
    proto: .callprototype (.reg .b32 _) _ (.reg .b32 _);
    @%p0 call (%r0), %rd1, (%t), proto;)");
  EXPECT_EQ(out, tabulate(32, [](uint32_t t) { return t >= 20 ? 7 : t * (t % 2 == 0 ? 2 : t); }));
  EXPECT_TRUE(contains(rig.fail(Status::Fault, "call (%r0), %out, (%t), proto;"), "no function"));
}

TEST(Control, ASpinLockIsFairToLanesWarpsAndBlocks) {
  Rig rig{.blocks = 6, .threads = 64, .in = Words(2)};
  rig.run(R"(
    spin: atom.acquire.gpu.global.cas.b32 %r1, [%in], 0, 1; setp.ne.u32 %p0, %r1, 0; @%p0 bra spin;
    ld.global.u32 %r0, [%in+4]; add.u32 %r1, %r0, 1; st.global.u32 [%in+4], %r1;
    atom.release.gpu.global.exch.b32 %r1, [%in], 0;)");
  std::ranges::sort(rig.out);
  EXPECT_EQ(rig.out, tabulate(6 * 64, std::identity()));
}

TEST(Control, WarpsWaitForOneAnotherThroughPlainMemory) {
  // They pass a number on in the order 2, 1, 0, 3, which no order of running them follows.
  Rig rig{.threads = 128, .in = {1, 0, 0, 0, 0}};
  Words out = rig.run(R"(
    shr.u32 %r1, %t, 5; mul.lo.u32 %r1, %r1, 3; add.u32 %r1, %r1, 2; and.b32 %r1, %r1, 3;
    mad.wide.u32 %rd0, %r1, 4, %in;
    spin: ld.global.u32 %r0, [%rd0]; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;
    add.u32 %r2, %r0, 1; st.global.u32 [%rd0+4], %r2;)");
  EXPECT_EQ(out, tabulate(128, [](uint32_t t) { return (t / 32 * 3 + 2) % 4 + 1; }));
}

TEST(Control, ABarrierAcrossMoreBlocksThanCores) {
  Rig rig{.blocks = 300, .threads = 64, .in = Words(1)};
  Words out = rig.run(R"(
    setp.ne.u32 %p0, %t, 0; @%p0 bra wait;
    red.release.gpu.global.add.u32 [%in], 1;
    spin: ld.acquire.gpu.global.u32 %r1, [%in]; setp.lt.u32 %p1, %r1, 300; @%p1 bra spin;
    wait: bar.sync 0; ld.global.u32 %r0, [%in];)");
  EXPECT_EQ(out, Words(rig.out.size(), 300));
}

TEST(Control, ATrapNamesItsThread) {
  std::string message = Rig{.blocks = 4, .threads = 64}.fail(
      Status::Fault, "setp.eq.u32 %p0, %n, 165;\n  @%p0 trap;");
  EXPECT_EQ(
      message,
      "test.ptx:4:8: error: the kernel trapped (kernel 'k', block [2, 0, 0], warp 1, lane 5)\n");
}

TEST(Control, AFaultStopsBlocksThatWaitForTheFaultingOne) {
  Rig rig{.blocks = 8, .in = Words(1)};
  EXPECT_TRUE(contains(rig.fail(Status::Fault, R"(
    setp.eq.u32 %p0, %b, 7; @%p0 trap;
    spin: ld.volatile.global.u32 %r0, [%in]; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;)"),
                       "block [7, 0, 0]"));
}

} // namespace
} // namespace heddle::sim::test
