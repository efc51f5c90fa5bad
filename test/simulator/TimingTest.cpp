// The timing model on kernels so small that their time follows from one or two rates.
#include "simulator/timing/Dispatch.h"
#include "simulator/timing/Estimate.h"
#include "test/simulator/TensorRig.h"

namespace heddle::sim::test {
namespace {

using timing::Estimate;

class Timing : public testing::Test {
protected:
  Timing() {
    gpu.throttle = gpu.dirtyMib = 0;
    rig.sharedBytes = 4096;
    rig.probe = [this](const probes::Request &request) {
      return timing::Stream(gpu).estimate(request.image, request.kernel, request.launch, assembly,
                                          rig.options, last);
    };
  }

  double cycles(std::string_view body) {
    rig.out.clear();
    rig.run(body);
    return (last.microseconds - gpu.launchUs) * last.clockMhz;
  }

  static std::string loop(std::string_view count, std::string_view body) {
    return concat("mov.u32 %r63, 0; again: ", body,
                  " add.u32 %r63, %r63, 1; setp.lt.u32 %p7, %r63, ", count, "; @%p7 bra again;");
  }

  /// What one more copy of `body` adds to an iteration. A `#` in it is the number of the copy.
  double cyclesOfEach(const std::string &body, const std::string &before = "",
                      const std::string &after = "") {
    auto timeOf = [&](int copies) {
      std::string text;
      for (int i = 0; i < copies; ++i)
        for (char c : body)
          text += c == '#' ? std::to_string(i + 8) : std::string(1, c);
      return cycles(before + loop("200", text) + after);
    };
    return (timeOf(32) - timeOf(16)) / 16 / 200;
  }

  timing::Gpu gpu = timing::findGpu("h100-sxm");
  timing::Assembly assembly{.registers = 32};
  Rig rig;
  Estimate last;
};

TEST_F(Timing, DependentInstructionsPayLatencyAndOthersThePipe) {
  EXPECT_NEAR(cyclesOfEach("fma.rn.f32 %r1, %r1, %r1, %r1;"), gpu.arithmeticLatency, 0.1);
  EXPECT_NEAR(cyclesOfEach("ex2.approx.ftz.f32 %r#, %r#;"), gpu.specialInterval, 0.2);
  rig.threads = 512;
  EXPECT_NEAR(cyclesOfEach("ex2.approx.ftz.f32 %r#, %r#;"), 4 * gpu.specialInterval, 0.5);
  EXPECT_EQ(last.boundBy, "special functions");
}

TEST_F(Timing, Tcgen05IsBoundByItsRateOrByItsOperands) {
  gpu = timing::findGpu("b200");
  gpu.throttle = 0;
  rig.target = "sm_100a";
  rig.threads = 128;
  rig.sharedBytes = 16 << 10;
  auto cyclesOf = [&](unsigned m, unsigned n, std::string_view a = "%rd2") {
    unsigned group = rig.blocks;
    return cyclesOfEach(concat("@%p1 tcgen05.mma.cta_group::", group, ".kind::tf32 [%r10], ", a,
                               ", %rd3, ", describeTf32(m, n), ", %p1;"),
                        allocate(512, group) + "setp.eq.u32 %p1, %n, 0;", release(512, group));
  };
  EXPECT_NEAR(cyclesOf(128, 256), 128, 1);
  EXPECT_EQ(last.boundBy, "tensor cores");
  EXPECT_NEAR(cyclesOf(64, 256), 128, 1);
  // 192 rows of 32 bytes, at 128 bytes a cycle.
  EXPECT_NEAR(cyclesOf(128, 64), 48, 1);
  EXPECT_EQ(last.boundBy, "shared memory");
  EXPECT_NEAR(cyclesOf(128, 96, "[%r10+256]"), 48, 1);
  EXPECT_EQ(last.boundBy, "tensor cores");
  rig.blocks = 2;
  rig.attributes = ".reqnctapercluster 2 .explicitcluster";
  EXPECT_NEAR(cyclesOf(256, 256), 128, 1);
  EXPECT_NEAR(cyclesOf(256, 64), 40, 1);
}

TEST_F(Timing, TensorMemoryHasARateAndLimitsBlocks) {
  rig.target = "sm_100a";
  rig.threads = 128;
  EXPECT_TRUE(contains(rig.fail(Status::Refused, allocate(32) + release(32)), "such as b200"));
  gpu = timing::findGpu("b200");
  std::string store =
      "tcgen05.st.sync.aligned.32x32b.x8.b32 [%r11], {%t, %t, %t, %t, %t, %t, %t, %t};";
  EXPECT_NEAR(cyclesOfEach(store, allocate(128), concat(awaitStores, release(128))),
              128 * 32 / gpu.tensorStoreBytes, 0.5);
  EXPECT_EQ(last.boundBy, "tensor memory");
  EXPECT_EQ(last.blocksPerMultiprocessor, 4U);
}

TEST_F(Timing, TheOrderOfTheTextDoesNotMatter) {
  rig.in.resize(1 << 16);
  auto load = [](int i) { return concat("ld.global.u32 %r", i, ", [%in + ", i * 4096, "];"); };
  auto use = [](int i) { return concat("mul.lo.u32 %r0, %r0, %r", i, ";"); };
  double apart = cycles(load(1) + load(2) + load(3) + use(1) + use(2) + use(3));
  EXPECT_NEAR(cycles(load(1) + use(1) + load(2) + use(2) + load(3) + use(3)), apart, 5);
}

TEST_F(Timing, AChainOfLoadsReachesEachLevelOfMemory) {
  auto latency = [&](uint32_t strideBytes, uint32_t length, std::string_view cache) {
    rig.in = tabulate(strideBytes / 4 * length,
                      [&](uint32_t i) { return (i * 4 + strideBytes) % (strideBytes * length); });
    std::string step = concat("cvt.u64.u32 %rd1, %r1; add.u64 %rd1, %rd1, %in; ld.global", cache,
                              ".u32 %r1, [%rd1];");
    return (cycles("mov.u32 %r1, 0;" + loop("2000", step)) -
            cycles("mov.u32 %r1, 0;" + loop("1000", step))) /
           1000;
  };
  double inL1 = latency(128, 16, "");
  EXPECT_LT(inL1, 2 * gpu.sharedLatency);
  EXPECT_NEAR(latency(128, 16, ".cg") - inL1, gpu.l2Latency - gpu.sharedLatency, 15);
  EXPECT_NEAR(latency(128, 4000, "") - inL1, gpu.dramLatency + gpu.dramSpread - gpu.sharedLatency,
              15);
  EXPECT_EQ(last.boundBy, "latency");
}

TEST_F(Timing, BankConflictsTakePasses) {
  rig.threads = 128;
  rig.sharedBytes = 32 << 10;
  auto withStride = [&](int bytes) {
    return cyclesOfEach("ld.volatile.shared.u32 %r#, [%r1];",
                        concat("mad.lo.u32 %r1, %t, ", bytes, ", %s;"));
  };
  EXPECT_NEAR(withStride(128), 4 * 32, 1);
  EXPECT_NEAR(withStride(32), 4 * 8, 1);
}

TEST_F(Timing, RegistersAndSharedMemoryLimitTheBlocks) {
  rig.threads = 256;
  auto blocksWith = [&](uint32_t registers, uint32_t sharedBytes) {
    assembly.registers = registers;
    rig.sharedBytes = sharedBytes;
    cycles("");
    return last.blocksPerMultiprocessor;
  };
  EXPECT_EQ(blocksWith(32, 0), 8);
  EXPECT_EQ(blocksWith(81, 0), 2);
  EXPECT_EQ(blocksWith(32, 113 << 10), 2);
  EXPECT_EQ(blocksWith(32, 114 << 10), 1);
  rig.threads = 1024;
  assembly.registers = 128;
  EXPECT_TRUE(contains(rig.fail(Status::Refused, ""), "does not fit on h100-sxm"));
}

TEST_F(Timing, APartOfAWaveCostsAWhole) {
  rig.sharedBytes = 200 << 10;
  auto timeOf = [&](uint32_t blocks) {
    rig.blocks = blocks;
    return cycles(loop("5000", ""));
  };
  double one = timeOf(132);
  EXPECT_NEAR(timeOf(133) / one, 2, 0.02);
  EXPECT_NEAR(timeOf(132 * 9) / one, 9, 0.1);
}

TEST_F(Timing, LongBlocksCostMoreAtTheEnd) {
  rig.sharedBytes = 200 << 10;
  rig.blocks = 264;
  double rising = cycles("mad.lo.u32 %r1, %b, 10, 1;" + loop("%r1", ""));
  double falling = cycles("mad.lo.u32 %r1, %b, -10, 2631;" + loop("%r1", ""));
  // The longest follows one of half its length, or else the shortest follows it.
  EXPECT_NEAR(rising / falling, 1.5, 0.05);
}

TEST(TimingDispatch, BlocksThatWereNotRunAreLikeTheirColumn) {
  timing::Works works;
  for (uint64_t index = 0; index < 4000; index += 37)
    works[index] = index % 8 == 0 ? 100 : 1;
  timing::Load load = timing::dispatch({8, 500, 1}, works, 1, 1, 0);
  for (size_t index = 0; index < 4000; ++index)
    ASSERT_EQ(load.clusters[index].work, index % 8 == 0 ? 100 : 1);
}

TEST_F(Timing, BlocksShareWhatTheyReadInL2) {
  rig.blocks = 1024;
  rig.in.resize(size_t{16} << 20);
  auto bytesFetched = [&](int blocksAlike) {
    cycles(concat(
        "div.u32 %r1, %b, ", blocksAlike,
        "; mul.lo.u32 %r1, %r1, 16384; add.u32 %r1, %r1, %t; mad.wide.u32 %rd1, %r1, 4, %in;",
        loop("512", "ld.global.u32 %r0, [%rd1]; add.u64 %rd1, %rd1, 128;")));
    return last.dramBytes / (64 << 20);
  };
  EXPECT_NEAR(bytesFetched(1), 1, 0.02);
  EXPECT_NEAR(bytesFetched(8), 0.125, 0.02);
}

TEST_F(Timing, ACountThatPassesThroughSharedMemoryIsComputed) {
  rig.threads = 64;
  auto timeOf = [&](uint32_t count) {
    rig.in = {count};
    return cycles("setp.eq.u32 %p1, %t, 0; ld.global.u32 %r1, [%in]; mul.lo.u32 %r1, %r1, 2;"
                  "@%p1 st.shared.u32 [%s], %r1; bar.sync 0; ld.shared.u32 %r2, [%s];" +
                  loop("%r2", ""));
  };
  EXPECT_NEAR(timeOf(20000) / timeOf(10000), 2, 0.02);
}

TEST_F(Timing, ACountThatPassesThroughGlobalMemoryIsComputedAndPutBack) {
  rig.in = {10000};
  double stored = cycles("st.global.u32 [%in], 20000; ld.global.u32 %r2, [%in];" + loop("%r2", ""));
  EXPECT_EQ(rig.in, Words{10000});
  EXPECT_NEAR(stored / cycles("ld.global.u32 %r2, [%in];" + loop("%r2", "")), 2, 0.02);
}

TEST_F(Timing, BlocksThatDrawWorkShareItAndLeaveTheCounter) {
  rig.blocks = 100;
  rig.threads = 1;
  rig.in = {0};
  double time = cycles("draw: atom.global.add.u32 %r1, [%in], 1; setp.lt.u32 %p1, %r1, 1000;"
                       "@!%p1 bra done;" +
                       loop("500", "") + "bra draw; done:");
  EXPECT_EQ(rig.in, Words{0});
  EXPECT_EQ(rig.out, Words(100));
  EXPECT_NEAR(time / cycles(loop("5000", "")), 1.1, 0.15);
}

TEST_F(Timing, ABlockThatWaitsForAnotherGetsIt) {
  rig.blocks = 8;
  rig.threads = 1;
  rig.in = {0};
  EXPECT_GT(cycles("wait: ld.acquire.gpu.global.u32 %r1, [%in]; setp.ne.u32 %p1, %r1, %b;"
                   "@%p1 bra wait; add.u32 %r1, %r1, 1; st.release.gpu.global.u32 [%in], %r1;"),
            gpu.dramLatency);
  EXPECT_EQ(rig.in, Words{0});
}

TEST_F(Timing, AWarpWaitsForTheArrivalAtAnMbarrier) {
  rig.threads = 64;
  auto timeOf = [&](std::string_view wait) {
    return cycles(
        concat("setp.eq.u32 %p1, %t, 0; @%p1 mbarrier.init.shared.b64 [%s], 32; bar.sync 0;"
               "setp.lt.u32 %p2, %t, 32; @%p2 bra work;",
               wait, "work:", loop("5000", ""), "@%p2 mbarrier.arrive.shared.b64 _, [%s];"));
  };
  double inTurn = timeOf("wait: mbarrier.try_wait.parity.shared.b64 %p3, [%s], 0; @!%p3 bra wait;");
  EXPECT_NEAR(last.activities[timing::AwaitsMbarrier], 1.0 / 3, 0.02);
  EXPECT_NEAR(inTurn / timeOf(""), 2, 0.03);
}

TEST_F(Timing, FaultsAreReportedAsInARun) {
  rig.in.resize(4);
  EXPECT_TRUE(contains(rig.fail(Status::Fault, "ld.global.u32 %r0, [%in + 64];"), "out-of-bounds"));
  rig.options.timeoutSeconds = 0.02;
  EXPECT_TRUE(contains(rig.fail(Status::Fault, "forever: bra forever;"), "timeout"));
}

TEST(TimingGpu, AFileChangesItsBaseOrIsRefused) {
  timing::Gpu gpu = timing::parseGpu("x", R"({"base": "a100", "rates": {"clock_mhz": 900}})");
  EXPECT_EQ(gpu.clockMhz, 900);
  EXPECT_EQ(gpu.multiprocessors, 108);
  for (const std::string &name : timing::knownGpus())
    EXPECT_EQ(timing::findGpu(name).name, name);
  for (const char *text :
       {"[", "[]", R"({"rates": {}})", R"({"base": "z80", "rates": {}})",
        R"({"base": "a100", "rates": {"clock": 1}})", R"({"base": "a100", "rates": {"l2_gbs": 0}})",
        R"({"base": "a100", "rates": {"l2_gbs": "fast"}})", R"({"base": "a100", "rates": []})"})
    EXPECT_TRUE(contains(guarded([&] { timing::parseGpu("x", text); }).message, "x:1:1: error"));
}

} // namespace
} // namespace heddle::sim::test
