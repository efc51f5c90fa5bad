// The simulator as a device: launches, allocations and totals.
#include "Rig.h"

#include <cfenv>

namespace heddle::sim::test {
namespace {

TEST(Launch, IsCheckedAsADriverWould) {
  auto refusal = [](Rig rig) { return rig.fail(Status::Refused, ""); };
  EXPECT_EQ(refusal({.attributes = ".reqntid 64"}),
            "test.ptx:2:10: error: cannot launch 'k': a block of 32x1x1 threads was asked for, but "
            "it requires 64x1x1\n");
  EXPECT_TRUE(contains(refusal({.attributes = ".maxntid 8, 2"}), "at most 16"));
  EXPECT_TRUE(contains(refusal({.threads = 1025}), "allows 1 to 1024"));
  EXPECT_TRUE(contains(refusal({.threads = 0}), "allows 1 to 1024"));
  for (auto [target, limit] :
       {std::pair("sm_80", 166912U), std::pair("sm_86", 101376U), std::pair("sm_89", 101376U),
        std::pair("sm_90a", 232448U), std::pair("sm_100", 232448U), std::pair("sm_120", 101376U)}) {
    EXPECT_FALSE((Rig{.target = target, .sharedBytes = limit}.launch("").failed()));
    EXPECT_TRUE(
        contains(refusal({.target = target, .sharedBytes = limit + 1}), concat("allows ", limit)));
  }
}

TEST(Launch, AnEmptyGridDoesNothing) {
  Rig rig{.blocks = 0};
  rig.run("trap;");
  EXPECT_EQ(rig.counters.launches, 0U);
}

TEST(Launch, IgnoresAndKeepsTheHostsRoundingMode) {
  std::fesetround(FE_UPWARD);
  Words out = Rig{.threads = 1}.run("add.f32 %r0, 0f3f800000, 0f33000000;");
  int after = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(out, Words{0x3f800000});
  EXPECT_EQ(after, FE_UPWARD);
}

class Device : public testing::Test {
protected:
  void load(std::string_view text) {
    Status status = device->load(
        {"sm_80", "test.ptx", concat(".version 8.0 .target sm_80 ", text), ""}, module);
    ASSERT_FALSE(status.failed()) << status.message;
  }

  Status launch(runtime::Launch shape, uint64_t address, uint64_t bytes) {
    runtime::Region region{address, bytes, "array"};
    std::span<const std::byte> argument = std::as_bytes(std::span(&address, 1));
    shape.arguments = {&argument, 1};
    shape.regions = {&region, 1};
    return module->launch("k", shape);
  }

  std::unique_ptr<Simulator> device = createSimulator();
  std::unique_ptr<runtime::Module> module;
};

TEST_F(Device, EveryThreadOfAThreeDimensionalLaunchRunsOnce) {
  load(R"(.entry k(.param .u64 p) { .reg .b32 i; .reg .b64 a;
    mad.lo.u32 i, %ctaid.z, %nctaid.y, %ctaid.y; mad.lo.u32 i, i, %nctaid.x, %ctaid.x;
    mad.lo.u32 i, i, %ntid.z, %tid.z; mad.lo.u32 i, i, %ntid.y, %tid.y; mad.lo.u32 i, i, %ntid.x, %tid.x;
    ld.param.u64 a, [p]; mad.wide.u32 a, i, 4, a; red.global.add.u32 [a], %laneid; })");
  Words words(size_t{24} * 105);
  ASSERT_FALSE(
      launch({{2, 3, 4}, {3, 5, 7}}, reinterpret_cast<uintptr_t>(words.data()), 4 * words.size())
          .failed());
  EXPECT_EQ(words, tabulate(words.size(), [](uint32_t i) { return i % 105 % 32; }));
}

TEST_F(Device, GlobalVariablesLastFromLaunchToLaunch) {
  load(R"(.global .u32 count = 5; .entry k(.param .u64 p) { .reg .b32 n; .reg .b64 a;
    atom.global.add.u32 n, [count], 1; ld.param.u64 a, [p]; st.global.u32 [a], n; })");
  uint64_t address = 0;
  ASSERT_FALSE(device->allocate(4, address).failed());
  ASSERT_FALSE(launch({}, address, 4).failed());
  ASSERT_FALSE(launch({}, address, 4).failed());
  uint32_t count = 0;
  ASSERT_FALSE(
      device->copyOut(std::as_writable_bytes(std::span(&count, 1)), address, nullptr).failed());
  EXPECT_EQ(count, 6U);
  EXPECT_EQ(device->counters().launches, 2U);
}

TEST_F(Device, RefusesLaunchesThatDoNotFitTheKernel) {
  load(".entry k(.param .u32 n) {}");
  EXPECT_TRUE(
      contains(launch({}, 0, 0).message, "parameter 0 has 4 bytes, but its argument has 8"));
  EXPECT_TRUE(contains(launch({.grid = {1, 65536, 1}}, 0, 0).message, "exceeds the limit"));
  EXPECT_TRUE(contains(module->launch("k", {}).message, "takes 1 arguments, but was given 0"));
  EXPECT_TRUE(contains(module->launch("other", {}).message, "no kernel named 'other'"));
}

TEST_F(Device, TracksAllocations) {
  uint64_t first = 0;
  uint64_t second = 0;
  ASSERT_FALSE(device->allocate(1000, first).failed());
  ASSERT_FALSE(device->allocate(24, second).failed());
  EXPECT_EQ(second % 256, 0U);
  EXPECT_FALSE(device->release(first).failed());
  EXPECT_TRUE(device->release(first).failed());
  EXPECT_TRUE(device->allocate(UINT64_MAX, first).failed());
  std::array<std::byte, 16> bytes = {};
  EXPECT_FALSE(device->copyIn(second + 8, bytes, nullptr).failed());
  EXPECT_TRUE(contains(device->copyIn(second + 9, bytes, nullptr).message, "overruns"));
  EXPECT_EQ(device->counters().peakDeviceBytes, 1024U);
  device->resetCounters();
  EXPECT_EQ(device->counters().peakDeviceBytes, 24U);
}

TEST_F(Device, KnowsItsTargets) {
  for (std::string_view target : {"sm_80", "sm_90", "sm_90a", "sm_120", "gfx942"})
    EXPECT_TRUE(device->canRun(target)) << target;
  EXPECT_FALSE(device->canRun("sm_35"));
}

} // namespace
} // namespace heddle::sim::test
