// What the checker finds within a block and between blocks.
#include "CheckerRig.h"

namespace heddle::sim::test {
namespace {

TEST_F(Checker, NamesBothAccessesAndTheirSourceLines) {
  rig.module = ".file 1 \"user.py\"";
  std::string report = rig.fail(Status::Fault, R"(
    mad.lo.u32 %r1, %t, 4, %s; xor.b32 %r2, %r1, 132;
    .loc 1 10 5
    st.shared.u32 [%r1], %t;
    .loc 1 12 7
    ld.shared.u32 %r3, [%r2];)");
  EXPECT_TRUE(contains(report,
                       "user.py:10:5: error: shared-memory race: this shared store races with "
                       "a load at offset 0 of shared memory, which has 4096 bytes (kernel "
                       "'k', block [0, 0, 0], warp 0, lane 0)"));
  EXPECT_TRUE(contains(
      report, "user.py:12:7: note: the shared load is here (block [0, 0, 0], warp 1, lane 1)"));
}

TEST_F(Checker, IsOffUnlessAskedFor) {
  rig.options.check = false;
  expectClean("st.shared.u32 [%s], %t;");
}

TEST_F(Checker, BarriersOrderWarps) {
  expectNeeded(R"(
    st.shared.u32 [%r9], %t; <0 bar.sync 0;> ld.shared.u32 %r0, [%r8]; <1 bar.sync 0;>
    st.shared.u32 [%r9], 77;)",
               {"shared-memory race", "shared-memory race"});
}

TEST_F(Checker, LanesNeedABarrierToo) {
  expectNeeded(R"(
    xor.b32 %r1, %r9, 4; st.shared.u32 [%r9], %t; <0 bar.warp.sync -1;> ld.shared.u32 %r0, [%r1];)",
               {"shared-memory race"});
}

TEST_F(Checker, AnArrivalOrdersOneWay) {
  const char *handOver = R"(
    setp.lt.u32 %p0, %t, 32; @%p0 st.shared.u32 [%r9], %t;
    @%p0 bar.arrive 1, 64; @!%p0 bar.sync 1, 64; @!%p0 ld.shared.u32 %r0, [%r8];)";
  expectClean(handOver);
  expectError(concat(handOver, "@%p0 st.shared.u32 [%r9], 99;"), "shared-memory race");
}

TEST_F(Checker, ABarrierMustCompleteBeforeItsNextUse) {
  std::string handOver = "@%p0 bar.arrive 1, 64; @!%p0 bar.sync 1, 64;";
  for (const char *giver : {"lt", "ge"})
    expectNeeded(concat("setp.", giver, ".u32 %p0, %t, 32;", handOver, "<0 bar.sync 0;>", handOver),
                 {"divergent barrier"});
}

TEST_F(Checker, NeighbouringBytesDoNotRace) {
  expectClean("add.u32 %r1, %s, %t; st.shared.u8 [%r1], %t; ld.shared.u8 %r0, [%r1];");
}

TEST_F(Checker, StoresOfOneValueDoNotRace) {
  rig.blocks = 5;
  expectClean("st.shared.u32 [%s], 7; ld.shared.u32 %r0, [%s]; st.global.u32 [%in], %r0; "
              "ld.global.u32 %r0, [%in];");
  expectError("st.shared.u32 [%s], %t;", "shared-memory race");
  expectError("st.global.u32 [%in], %b;", "global-memory race");
  expectError("shr.u32 %r1, %t, 5; st.global.u32 [%in], %r1;", "global-memory race");
}

TEST_F(Checker, GlobalMemoryBetweenWarps) {
  expectNeeded(R"(
    mad.wide.u32 %rd0, %t, 4, %in; xor.b32 %r1, %t, 32; mad.wide.u32 %rd1, %r1, 4, %in;
    st.global.u32 [%rd0], %t; <0 bar.sync 0;> ld.global.u32 %r0, [%rd1];)",
               {"global-memory race"});
}

TEST_F(Checker, NamesTheLanesOfAStridedAccess) {
  std::string report = rig.fail(Status::Fault, R"(
    mad.wide.u32 %rd0, %t, 6, %in; st.global.u16 [%rd0], %t;
    setp.eq.u32 %p0, %t, 3; @%p0 ld.global.u8 %r0, [%in+271];)");
  EXPECT_TRUE(contains(
      report,
      "at offset 271 of in, which has 4096 bytes (kernel 'k', block [0, 0, 0], warp 0, lane 3)"));
  EXPECT_TRUE(contains(report, "store is here (block [0, 0, 0], warp 1, lane 13)"));
}

TEST_F(Checker, AtomicsRaceOnlyWithPlainAccessesOrOutOfScope) {
  rig.blocks = 4;
  expectClean("red.global.add.u32 [%in], 1; ld.volatile.global.u32 %r0, [%in];");
  expectError("red.global.add.u32 [%in], 1; ld.global.u32 %r0, [%in];", "global-memory race");
  expectError("red.cta.global.add.u32 [%in], 1;", "global-memory race");
}

TEST_F(Checker, ASpinLockOrdersBlocks) {
  rig.blocks = 50;
  expectNeeded(R"(
    @!%p7 bra locked;
    spin: atom<0.acquire>.global.cas.b32 %r1, [%in], 0, 1; setp.ne.u32 %p0, %r1, 0; @%p0 bra spin;
    locked: <1 bar.sync 0;>
    mad.wide.u32 %rd0, %t, 4, %in; ld.global.u32 %r0, [%rd0+4]; add.u32 %r0, %r0, 1;
    st.global.u32 [%rd0+4], %r0; <2 bar.sync 0;>
    @%p7 atom<3.release>.global.exch.b32 %r1, [%in], 0;)",
               std::vector<std::string_view>(4, "global-memory race"));
}

TEST_F(Checker, ALockOrdersTheLanesOfAWarp) {
  expectNeeded(R"(
    @%p7 st.shared.v2.u32 [%s], {0, 0}; bar.sync 0;
    spin: atom<0.acquire>.cta.shared.cas.b32 %r1, [%s], 0, 1; setp.ne.u32 %p0, %r1, 0; @%p0 bra spin;
    ld.shared.u32 %r0, [%s+4]; add.u32 %r0, %r0, 1; st.shared.u32 [%s+4], %r0;
    st.release.cta.shared.u32 [%s], 0; bar.sync 0;)",
               {"shared-memory race"});
}

TEST_F(Checker, FencesMakeAFlagOrderBlocks) {
  rig.blocks = 2;
  rig.threads = 1;
  const char *body = R"(
    setp.eq.u32 %p0, %b, 0; @%p0 bra spin;
    st.global.u32 [%in+4], 5; <0 membar.gl;> <2 fence.acq_rel.cta;> st.volatile.global.u32 [%in], 1; exit;
    spin: ld.volatile.global.u32 %r1, [%in]; setp.eq.u32 %p0, %r1, 0; @%p0 bra spin;
    <1 fence.acq_rel.gpu;> ld.global.u32 %r0, [%in+4];)";
  expectNeeded(body, {"global-memory race", "global-memory race"});
}

TEST_F(Checker, ABarrierAcrossTheGrid) {
  rig.blocks = 16;
  expectNeeded(R"(
    mad.wide.u32 %rd0, %b, 4, %in; @%p7 st.global.u32 [%rd0+4], %b;
    @%p7 red<0.release>.gpu.global.add.u32 [%in], 1;
    spin: ld.acquire.gpu.global.u32 %r1, [%in]; setp.lt.u32 %p0, %r1, 16; @%p0 bra spin;
    mad.wide.u32 %rd0, %t, 4, %in; ld.global.u32 %r0, [%rd0+4];)",
               {"global-memory race"});
}

TEST_F(Checker, HabitsAreWarnings) {
  rig.blocks = 2;
  expectWarning(
      "ld.global.u32 %r1, [%in]; mad.wide.u32 %rd0, %r1, 4, %in; st.global.u32 [%rd0+4], %n;",
      scatterWarning);
  rig.blocks = 1;
  expectWarning("ld.global.u32 %r0, [%in]; add.u32 %r0, %r0, 1; @%p7 st.global.u32 [%in], %r0;",
                scalarUpdateWarning);
  expectWarning("and.b32 %r1, %t, 15; mad.wide.u32 %rd0, %r1, 4, %in; ld.global.u32 %r0, [%rd0];"
                "setp.lt.u32 %p0, %t, 16; @%p0 st.global.u32 [%rd0], %t;",
                scalarUpdateWarning);
  expectError(
      "mad.wide.u32 %rd0, %t, 4, %in; ld.global.u32 %r0, [%rd0]; ld.global.u32 %r1, [%rd0+4];"
      "st.global.u32 [%rd0], %t;",
      "global-memory race");
  expectError("@%p7 st.global.u32 [%in], 1;\n ld.global.u32 %r0, [%in];", "global-memory race");
}

TEST_F(Checker, AsynchronousCopies) {
  expectNeeded(R"(
    cp.async.ca.shared.global [%r9], [%in], 4; <0 cp.async.commit_group;> <1 cp.async.wait_group 0;>
    ld.shared.u32 %r0, [%r9]; <2 bar.sync 0;> ld.shared.u32 %r0, [%r8]; <3 bar.sync 0;>
    cp.async.ca.shared.global [%r9], [%in+4], 4;)",
               {"missing wait", "missing wait", "shared-memory race", "missing wait"});
  expectError("cp.async.ca.shared.global [%r9], [%in], 4; bar.sync 0; cp.async.wait_all;"
              "xor.b32 %r1, %r9, 4; ld.shared.u32 %r0, [%r1];",
              "shared-memory race");
}

constexpr std::string_view mma = "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0, %r1, "
                                 "%r2, %r3}, %rd0, %rd0, 1, 1, 1, 0, 0;";
/// Both operands are made of the first 128 bytes of shared memory, again and again.
constexpr std::string_view descriptor = "shr.u32 %r1, %s, 4; cvt.u64.u32 %rd0, %r1;";

TEST_F(Checker, WarpgroupMmas) {
  rig.threads = 128;
  expectNeeded(concat(descriptor, "st.shared.u32 [%r9], 0; <0 fence.proxy.async;> bar.sync 0;",
                      "<1 wgmma.fence.sync.aligned;>", mma, mma,
                      "<2 wgmma.commit_group.sync.aligned;> <3 wgmma.wait_group.sync.aligned 0;>",
                      "add.f32 %r0, %r0, %r1; <4 wgmma.fence.sync.aligned;>", mma,
                      "wgmma.commit_group.sync.aligned; <5 wgmma.wait_group.sync.aligned 0;>",
                      "<6 bar.sync 0;> st.shared.u32 [%r9], 1; exit;"),
               {"missing proxy fence", "missing wgmma.fence", "missing wait", "missing wait",
                "missing wgmma.fence", "overwritten while in use", "shared-memory race"});
}

TEST_F(Checker, UnpackingAnAccumulatorIsNoUseOfIt) {
  rig.threads = 128;
  auto around = [](std::string_view between) {
    return concat(descriptor, ".reg .b16 low, high; st.shared.u32 [%r9], 0; fence.proxy.async;",
                  "bar.sync 0; wgmma.fence.sync.aligned;", mma,
                  "wgmma.commit_group.sync.aligned; mov.b32 {low, high}, %r0;", between,
                  "wgmma.wait_group.sync.aligned 0; add.u16 low, low, high;");
  };
  expectClean(around(""));
  expectError(around("add.u16 low, low, high;"), "missing wait");
  expectError(around("wgmma.wait_group.sync.aligned 1; add.u16 low, low, high;"), "missing wait");
}

TEST_F(Checker, ACopyIntoAnMmaWantsAProxyFence) {
  rig.threads = 128;
  std::string body =
      concat(descriptor, "cp.async.ca.shared.global [%r9], [%in], 4;",
             "fence.proxy.async; cp.async.wait_all; bar.sync 0; <0 fence.proxy.async.shared::cta;>",
             "wgmma.fence.sync.aligned;", mma,
             "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;");
  expectClean(without(body, -1));
  expectWarning(without(body, 0), copyProxyWarning);
}

std::string tmaLoad(int expectedBytes) {
  return concat("@%p7 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s], "
                "[%rd1], 256, [%s+1024];",
                "@%p7 mbarrier.arrive.expect_tx.shared.b64 _, [%s+1024], ", expectedBytes, ";");
}

TEST_F(Checker, TmaLoads) {
  std::string start =
      concat(alignedInput, "@%p7 mbarrier.init.shared.b64 [%s+1024], 1; bar.sync 0;");
  expectNeeded(concat(start, tmaLoad(256), "<0", awaitPhase(0), "> ld.shared.u32 %r0, [%r9];",
                      "<3 fence.proxy.async;> <1 bar.sync 0;>", tmaLoad(256), "<2", awaitPhase(1),
                      ">"),
               {"missing wait", "shared-memory race", "missing wait", "missing proxy fence"});
  expectError(concat(start, tmaLoad(0), awaitPhase(0)), "mbarrier misuse");
  expectError(concat(start, tmaLoad(512), awaitPhase(0)), "deadlock");
}

TEST_F(Checker, TmaStores) {
  expectNeeded(concat(alignedInput, R"(
    st.shared.u32 [%r9], %t; <0 fence.proxy.async;> bar.sync 0;
    @%p7 cp.async.bulk.global.shared::cta.bulk_group [%rd1], [%s], 256; cp.async.bulk.commit_group;
    <1 cp.async.bulk.wait_group.read 0;> bar.sync 0; st.shared.u32 [%r9], 99;
    <2 cp.async.bulk.wait_group 0;> @%p7 ld.global.u32 %r0, [%rd1];)"),
               {"missing proxy fence", "overwritten while in use", "missing wait"});
}

TEST_F(Checker, Mbarriers) {
  auto exchange = [](int arrivals) {
    return concat(
        "setp.eq.u32 %p1, %t, 63; @%p1 mbarrier.init.shared.b64 [%s+1024], ", arrivals,
        "; <0 bar.sync 0;>",
        "st.shared.u32 [%r9], %t; mbarrier.arrive<9.relaxed.cta>.shared.b64 _, [%s+1024];",
        awaitPhase(0), "ld.shared.u32 %r0, [%r8];");
  };
  expectClean(without(exchange(64), 9));
  expectError(without(exchange(64), -1), "shared-memory race");
  expectError(without(exchange(64), 0), "shared-memory race");
  expectError(without(exchange(16), 9), "mbarrier misuse");
}

TEST_F(Checker, AWaiterMustNotFallTwoPhasesBehind) {
  std::string arrive = "@%p7 mbarrier.arrive.shared.b64 _, [%s+1024];";
  // Without the barrier, only the delay lets the second warp see the first phase.
  std::string delay = "mov.u32 %r1, 0; delay: nanosleep.u32 1; add.u32 %r1, %r1, 1;"
                      "setp.lt.and.u32 %p1, %r1, 4, %p7; @%p1 bra delay;";
  expectNeeded(concat("@%p7 mbarrier.init.shared.b64 [%s+1024], 1; bar.sync 0;", arrive,
                      awaitPhase(0), delay, "<0 bar.sync 0;>", arrive),
               {"mbarrier misuse"});
}

TEST_F(Checker, BulkReductionsAreAtomic) {
  rig.blocks = 3;
  rig.in = Words(64, 5);
  std::string body = R"(
    st.shared.u32 [%r9], %t; fence.proxy.async; bar.sync 0;
    @%p7 cp<0.reduce>.async.bulk.global.shared::cta.bulk_group<0.add.u32> [%in], [%s], 256;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;)";
  expectNeeded(body, {"global-memory race"});
  rig.run(concat(prologue, without(body, -1)));
  EXPECT_EQ(rig.in, tabulate(64, [](uint32_t t) { return 5 + 3 * t; }));
}

TEST_F(Checker, ATensorMapNeedsItsFences) {
  rig.threads = 1;
  std::string body = "add.u64 %rd1, %in, 127; and.b64 %rd1, %rd1, -128; add.u64 %rd2, %rd1, 128;"
                     "tensormap.replace.tile.global_address.global.b1024.b64 [%rd1], %rd2;";
  for (const char *field : {"global_dim", "box_dim", "element_stride"})
    body += concat("tensormap.replace.tile.", field, ".global.b1024.b32 [%rd1], 0, ",
                   field[0] == 'e' ? 1 : 16, ";");
  expectNeeded(concat(body, R"(
    <0 fence.proxy.tensormap::generic.release.gpu;>
    <1 fence.proxy.tensormap::generic.acquire.gpu [%rd1], 128;>
    mbarrier.init.shared.b64 [%s+1024], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%s+1024], 16;
    cp.async.bulk.tensor.1d.shared::cta.global.mbarrier::complete_tx::bytes
        [%s], [%rd1, {0}], [%s+1024];)",
                      awaitPhase(0)),
               {"missing proxy fence", "missing proxy fence"});
}

TEST_F(Checker, UninitialisedMemoryMattersOnlyInAnOutput) {
  const char *kind = "uninitialised shared memory";
  expectClean("ld.shared.u32 %r1, [%r9]; add.u32 %r1, %r1, 1; setp.gt.u32 %p0, %t, 99; selp.b32 "
              "%r0, %r1, 5, %p0;");
  expectError("ld.shared.u32 %r1, [%r9]; selp.b32 %r0, %r1, 5, %p7;", kind);
  expectError("ld.shared.u32 %r1, [%r9]; mul.lo.u32 %r0, %r1, 6;", kind);
  expectError("@%p7 ld.shared.u32 %r1, [%r9]; shfl.sync.idx.b32 %r0, %r1, 0, 31, -1;", kind);
  expectError("ld.shared.u32 %r1, [%r9+256]; st.shared.u32 [%r9], %r1; bar.sync 0; ld.shared.u32 "
              "%r0, [%r8];",
              kind);
  expectError(
      concat(alignedInput, "@%p7 cp.async.bulk.global.shared::cta.bulk_group [%rd1], [%s], 16;"),
      kind);
}

TEST_F(Checker, DivergentBarriers) {
  const char *kind = "divergent barrier";
  expectClean("setp.lt.u32 %p0, %t, 40; @!%p0 exit; bar.sync 0;");
  expectClean("@%p7 barrier.sync 0; @!%p7 barrier.sync 0;");
  expectError("@%p7 bar.sync 0;", kind);
  expectError("@%p7 bra skip; bar.sync 0; skip:", kind);
  expectError("@%p7 bra other; bar.sync 0; bra done; other: bar.sync 0; done:", kind);
  rig.threads = 96;
  expectError("setp.lt.u32 %p0, %t, 32; @%p0 bar.sync 1, 64; @!%p0 bar.sync 1, 96;", kind);
}

TEST(Watchdog, StopsAnEndlessKernel) {
  Rig rig{.blocks = 4};
  rig.options.timeoutSeconds = 0.01;
  EXPECT_TRUE(
      contains(rig.fail(Status::Fault, "again: bra again;"), "test.ptx:3:8: error: timeout"));
  // The block that never ends may be on any thread.
  rig.options = {.interrupted = [] { return true; }};
  EXPECT_TRUE(contains(rig.fail(Status::Fault, "setp.eq.u32 %p0, %b, 3; again: @%p0 bra again;"),
                       "error: interrupted"));
}

TEST(Watchdog, ShowsTheProgressOfALongLaunch) {
  std::vector<std::string> shown;
  Rig rig;
  rig.options.showProgress = [&](std::string_view line) { shown.emplace_back(line); };
  rig.run("");
  EXPECT_TRUE(shown.empty());
  rig.options.interrupted = [&] { return !shown.empty(); };
  rig.fail(Status::Fault, "again: bra again;");
  EXPECT_TRUE(contains(shown.front(), "simulating 'k': 0 of 1 blocks in "));
  EXPECT_EQ(shown.back(), "");
}

} // namespace
} // namespace heddle::sim::test
