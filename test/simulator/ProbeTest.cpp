// The code that stands in for the simulator's checks and counts on a GPU, run under the checker.
#include "Rig.h"

namespace heddle::sim::test {
namespace {

Rig guardedRig(probes::Guards guards = {}) {
  return {.blocks = 2,
          .threads = 64,
          .in = Words(128, 7),
          .options = {.check = true},
          .probe = [=](const probes::Request &request) { return launchGuarded(request, guards); }};
}

TEST(Guards, LeaveRightCodeAlone) {
  Rig rig = guardedRig();
  rig.module = ".global .u32 table[2] = {1, 2};";
  EXPECT_EQ(rig.run(R"(
    setp.gt.u32 %p0, %t, 99; @%p0 ld.global.u32 %r0, [%in+4096];
    @!%p0 ld.global.v2.u32 {%r0, %r1}, [%in+504];
    mov.u64 %rd0, table; ld.global.u32 %r1, [%rd0+4]; add.u32 %r0, %r0, %r1;
    mad.lo.u32 %r9, %t, 16, %s; cp.async.cg.shared.global [%r9], [%in+512], 16, 0;
    cp.async.cg.shared.global [%r9+1024], [%in+512], 16, !%p0; cp.async.wait_all;
    cvt.u64.u32 %rd1, %r9; cvta.shared.u64 %rd1, %rd1; ld.u32 %r1, [%rd1]; add.u32 %r0, %r0, %r1;
    mov.u32 %r2, 0; again: add.u32 %r2, %r2, 1; setp.lt.u32 %p1, %r2, 3; @%p1 bra again;
    add.u32 %r0, %r0, %r2;)"),
            Words(128, 7 + 2 + 3));
}

TEST(Guards, ReportAndSkipAStrayAccess) {
  Rig rig = guardedRig();
  rig.module = ".file 1 \"user.py\"";
  std::string report = rig.fail(Status::Fault, R"(
    mad.wide.u32 %rd0, %n, 4, %in; mov.u32 %r0, 5;
    .loc 1 9 3
    ld.global.u32 %r1, [%rd0+4];)");
  EXPECT_TRUE(contains(report, "user.py:9:3: error: out-of-bounds global load of 4 bytes"));
  EXPECT_TRUE(contains(report,
                       "offset 512 of in, which has 512 bytes (kernel 'k', block [1, 0, 0], "
                       "warp 1, lane 31)\ntest.ptx:6:5: note"));
  // The simulator's own check would have stopped it short.
  EXPECT_EQ(rig.out, Words(128, 5));
}

TEST(Guards, KnowEachKindOfAccess) {
  for (auto [code, expected] :
       {std::pair("st.v2.u32 [%in+-8], {%t, %t};", "out-of-bounds global store of 8"),
        std::pair("red.global.add.u32 [%in+2], 1;", "misaligned global atomic of 4"),
        std::pair("cp.async.cg.shared.global [%s], [%in+512], 16, 4;", "global load of 4"),
        std::pair("cp.async.bulk.global.shared::cta.bulk_group [%in], [%s], 528;",
                  "store of 528")}) {
    Rig rig = guardedRig();
    EXPECT_TRUE(contains(rig.fail(Status::Fault, concat(code, "mov.u32 %r0, 5;")), expected));
    EXPECT_EQ(rig.out, Words(128, 5));
  }
}

TEST(Guards, EndAWaitThatNeverWould) {
  EXPECT_TRUE(contains(guardedRig({.waitSeconds = 0.01}).fail(Status::Fault, R"(
    spin: ld.acquire.gpu.global.u32 %r1, [%in]; setp.ne.u32 %p0, %r1, 0;
    @%p0 bra spin;)"),
                       "test.ptx:5:10: error: hang: this wait"));
  EXPECT_TRUE(contains(guardedRig({.waitSeconds = 1e-6}).fail(Status::Fault, R"(
    setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [smem], 1; bar.sync 0;
    { wait: mbarrier.try_wait.parity.shared.b64 %p0, [smem], 0; @!%p0 bra wait; })"),
                       "error: hang: this wait"));
}

TEST(Guards, BoundOtherLoopsOnlyByTheTimeout) {
  EXPECT_TRUE(contains(guardedRig({.waitSeconds = 1e-6, .launchSeconds = 0.01})
                           .fail(Status::Fault, "again: bra again;"),
                       "error: timeout"));
}

TEST(Clocks, TimeNestedScopesWhereverTheMarksAreKept) {
  // With all of shared memory taken, with room for some of the marks, and with room for all.
  for (auto [sharedBytes, kept] : {std::pair(232448U, 0U), {232448U - 64, 4U}, {0U, 392U}}) {
    probes::Timeline timeline;
    std::vector<std::pair<std::string, int64_t>> found;
    Rig rig{.threads = 64, .sharedBytes = sharedBytes, .options = {.check = true}};
    rig.blocks = sharedBytes == 0 ? 300 : 2;
    rig.probe = [&](const probes::Request &request) {
      Status status = launchTimed(request, /*countsInstructions=*/true, timeline);
      for (const probes::Timeline::Span &span : timeline.spans)
        if (span.block == 1 && span.warp == 1)
          found.emplace_back(span.label, span.length);
      return status;
    };
    EXPECT_EQ(rig.run(R"(mov.u32 %r0, 0;
      // heddle.begin loop
      again:
      // heddle.begin step
      add.u32 %r0, %r0, 1;
      // heddle.end
      setp.lt.u32 %p0, %r0, 3; @%p0 bra again;
      // heddle.end)"),
              Words(size_t{rig.blocks} * 64, 3));
    EXPECT_EQ(found, (decltype(found){{"loop", 9}, {"step", 1}, {"step", 1}, {"step", 1}}));
    EXPECT_EQ(timeline.marksInShared, kept);
    EXPECT_EQ(timeline.spans.size(), std::min(rig.blocks, 256U) * 2 * 4);
  }
}

TEST(Profile, CountsByLine) {
  Rig rig{.module = ".file 1 \"user.py\"", .in = Words(1024), .options = {.profile = true}};
  rig.run(R"(
    .loc 1 3 1
    mad.wide.u32 %rd0, %t, 64, %in; ld.global.u32 %r0, [%rd0];
    .loc 1 4 1
    mad.lo.u32 %r1, %t, 8, %s; st.shared.u32 [%r1], %r0;
    .loc 1 5 1)");
  const Counters &load = rig.profile.at({"user.py", 3});
  EXPECT_EQ(load.warpInstructions, 2U);
  EXPECT_EQ(load.globalSectors, 32U);
  EXPECT_EQ(load.usedSectors, 4U);
  EXPECT_EQ(rig.profile.at({"user.py", 4}).sharedBankConflicts, 1U);
  Counters sum;
  for (const auto &[line, counters] : rig.profile)
    sum += counters;
  EXPECT_EQ(sum.warpInstructions, rig.counters.warpInstructions);
}

} // namespace
} // namespace heddle::sim::test
