// Asynchronous copies land as late as they may, and no later.
#include "Rig.h"

namespace heddle::sim::test {
namespace {

constexpr uint32_t poisoned = 0x7fff7fff;

/// Runs one thread, and returns the first four words of shared memory.
Words sharedAfter(std::string_view code) {
  Rig rig{.threads = 1, .in = {1, 2, 3, 4}, .out = Words(4)};
  return rig.run(concat("st.shared.v4.u32 [smem], {9, 9, 9, 9};", code,
                        "ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [smem]; st.global.v4.u32 [%out], "
                        "{%r0, %r1, %r2, %r3};"));
}

TEST(Async, ACopyLandsAtTheWaitForItsGroup) {
  std::string copies = R"(
    cp.async.ca.shared.global [smem], [%in], 4; cp.async.commit_group;
    cp.async.ca.shared.global [smem+4], [%in+4], 4; cp.async.commit_group;
    cp.async.ca.shared.global [smem+8], [%in+8], 4;)";
  EXPECT_EQ(sharedAfter(copies + "bar.sync 0;"), (Words{poisoned, poisoned, poisoned, 9}));
  EXPECT_EQ(sharedAfter(copies + "cp.async.wait_group 2;"),
            (Words{poisoned, poisoned, poisoned, 9}));
  EXPECT_EQ(sharedAfter(copies + "cp.async.wait_group 1;"), (Words{1, poisoned, poisoned, 9}));
  EXPECT_EQ(sharedAfter(copies + "cp.async.wait_group 0;"), (Words{1, 2, poisoned, 9}));
  EXPECT_EQ(sharedAfter(copies + "cp.async.wait_all;"), (Words{1, 2, 3, 9}));
}

TEST(Async, ASourceThatChangesBeforeTheWaitGivesNeitherValue) {
  auto copyAround = [](std::string_view store) {
    return sharedAfter(
        concat("cp.async.ca.shared.global [smem], [%in], 8;", store, "cp.async.wait_all;"));
  };
  EXPECT_EQ(copyAround("st.global.u32 [%in+8], 7;"), (Words{1, 2, 9, 9}));
  EXPECT_EQ(copyAround("st.global.u32 [%in], 7;"), (Words{poisoned, poisoned, 9, 9}));
}

TEST(Async, EachLaneWaitsForItsOwnCopies) {
  Rig rig{.in = tabulate(32, std::identity())};
  Words out = rig.run(R"(
    mad.lo.u32 %r1, %t, 4, %s; mad.wide.u32 %rd0, %t, 4, %in; cp.async.ca.shared.global [%r1], [%rd0], 4;
    setp.lt.u32 %p0, %t, 10; @%p0 cp.async.wait_all; ld.shared.u32 %r0, [%r1];)");
  EXPECT_EQ(out, tabulate(32, [](uint32_t t) { return t < 10 ? t : poisoned; }));
}

TEST(Async, WhatIsNotReadBecomesZeroAndNeedNotExist) {
  auto copy = [](std::string_view operands) {
    return sharedAfter(
        concat("mov.pred %p0, 1; createpolicy.fractional.L2::evict_first.b64 %rd0, 1.0;"
               "cp.async.shared::cta.global.",
               operands, "; cp.async.wait_all;"));
  };
  EXPECT_EQ(copy("cg [smem], [%in], 16, 8"), (Words{1, 2, 0, 0}));
  EXPECT_EQ(copy("cg [smem], [1], 16, 0"), (Words{0, 0, 0, 0}));
  EXPECT_EQ(copy("ca [smem], [1], 8, %p0"), (Words{0, 0, 9, 9}));
  EXPECT_EQ(copy("cg [smem], [%in], 16, !%p0"), (Words{1, 2, 3, 4}));
  EXPECT_EQ(copy("cg.L2::cache_hint [smem], [%in], 16, %rd0"), (Words{1, 2, 3, 4}));
  EXPECT_EQ(copy("cg.L2::cache_hint.L2::128B [smem], [%in], 16, 4, %rd0"), (Words{1, 0, 0, 0}));
}

TEST(Async, ABulkLoadLandsWhenItsBarrierIsAwaited) {
  std::string load = R"(
    mbarrier.init.shared.b64 [smem+16], 1; mbarrier.arrive.expect_tx.shared.b64 _, [smem+16], 16;
    cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [smem], [%in], 16, [smem+16];)";
  EXPECT_EQ(sharedAfter(load), Words(4, poisoned));
  EXPECT_EQ(sharedAfter(load + "mbarrier.try_wait.parity.shared.b64 %p0, [smem+16], 1;"),
            Words(4, poisoned));
  EXPECT_EQ(sharedAfter(load + "mbarrier.try_wait.parity.shared.b64 %p0, [smem+16], 0;"),
            (Words{1, 2, 3, 4}));
}

TEST(Async, ABulkStoreNeedsItsSourceUntilItsWait) {
  for (auto [wait, expected] :
       {std::pair("cp.async.bulk.wait_group.read 0;", 1U), std::pair("", poisoned)}) {
    Rig rig{.threads = 1, .in = Words(4)};
    rig.run(concat(
        "st.shared.u32 [smem], 1; cp.async.bulk.global.shared::cta.bulk_group [%in], [smem], 16;"
        "cp.async.bulk.commit_group;",
        wait, "st.shared.u32 [smem], 2;"));
    EXPECT_EQ(rig.in[0], expected);
    EXPECT_EQ(rig.counters.tmaBytes, 16U);
  }
}

TEST(Async, WarpsSleepOnAMbarrier) {
  auto body = [](unsigned arrivals) {
    return concat("setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [smem], ", arrivals, R"(;
      @%p0 st.shared.u32 [smem+8], 0; bar.sync 0;
      red.shared.add.u32 [smem+8], 1; mbarrier.arrive.shared.b64 %rd0, [smem];
      wait: mbarrier.try_wait.shared.b64 %p0, [smem], %rd0; @!%p0 bra wait;
      ld.shared.u32 %r0, [smem+8];)");
  };
  EXPECT_EQ(Rig{.threads = 96}.run(body(96)), Words(96, 96));
  EXPECT_TRUE(contains(Rig{.threads = 96}.fail(Status::Fault, body(97)),
                       "warp 2 waits for a phase of an mbarrier"));
  EXPECT_TRUE(contains(Rig().fail(Status::Fault, "mbarrier.arrive.shared.b64 _, [smem];"),
                       "not initialised"));
}

} // namespace
} // namespace heddle::sim::test
