// The allocation of tensor memory, and the checker's rules for it.
#include "TensorRig.h"

namespace heddle::sim::test {
namespace {

using TensorMemory = TensorRig;

std::string ask(unsigned columns) {
  return concat("@%p6 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%s+1036], ", columns,
                ";");
}

std::string store(unsigned column = 0) {
  return concat("tcgen05.st.sync.aligned.32x32b.x8.b32 [%r11+", column,
                "], {%t, %t, %t, %t, %t, %t, %t, %t};");
}

std::string multiply(bool adds, unsigned column = 0, std::string_view a = "%rd2") {
  return concat("setp.eq.u32 %p1, 1, ", int{adds},
                "; @%p7 tcgen05.mma.cta_group::1.kind::tf32 [%r10+", column, "], ", a, ", %rd3, ",
                describeTf32(128, 8), ", %p1;");
}

std::string fillOperands() {
  std::string text = "mad.lo.u32 %r2, %t, 16, %s;";
  for (uint32_t at = operandsAt; at < operandsAt + 2 * operandBytes; at += operandBytes / 2)
    text += concat("st.shared.v4.u32 [%r2+", at, "], {%r0, %r0, %r0, %r0};");
  return text;
}

/// With operands that the tensor core may read.
std::string prepare() {
  return concat(allocate(32), fillOperands(), "fence.proxy.async; bar.sync 0;");
}

constexpr std::string_view load = "tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r0}, [%r11];";
constexpr std::string_view copy = "@%p7 tcgen05.cp.cta_group::1.128x256b [%r10+8], %rd2;";
constexpr std::string_view commit =
    "@%p7 tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%s+1024];";

std::string finish(int parity = 0) { return concat(commit, awaitPhase(parity), release(32)); }

TEST_F(TensorMemory, IsAllocatedByTheRules) {
  std::vector<std::pair<std::string, std::string_view>> cases = {
      {allocate(48), "power of two"},
      {allocate(32), "tensor-memory leak"},
      {allocate(32) + ask(64), "may not be larger"},
      {allocate(64) + release(32), "no allocation of 32 columns"},
      {allocate(512) + ask(32), "room in tensor memory"},
      {allocate(32) + "@%p6 tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" + ask(32),
       "relinquished"},
      {allocate(32) + store(28), "not all allocated"},
      {allocate(32) + release(32) + "bar.sync 0;" + store(), "not all allocated"},
      {allocate(32) + "xor.b32 %r11, %r11, 0x200000;" + store(), "the warp reaches only lanes"},
      {allocate(32) + "add.u32 %r11, %r11, %t;" + store(), "different addresses"}};
  for (const auto &[body, message] : cases)
    EXPECT_TRUE(contains(faultOf(body), message));
  for (const char *target : {"sm_90a", "sm_100", "sm_120a"}) {
    rig.target = target;
    EXPECT_TRUE(contains(faultOf(allocate(32), Status::Refused), "tcgen05"));
  }
}

TEST_F(TensorMemory, BlocksThatShareAMultiprocessorMayWaitForEachOther) {
  std::string body =
      concat(allocate(256), ask(256), release(256), "ld.shared.u32 %r10, [%s+1036];", release(256));
  expectClean(body);
  rig.blocks = 2;
  expectError(body, "tensor-memory deadlock");
  rig.sharedBytes = 120 << 10;
  expectClean(body);
}

TEST_F(TensorMemory, MustBeWrittenBeforeItIsUsed) {
  expectNeeded(concat(allocate(32), "<0", store(), ">", awaitStores, load, awaitLoads, release(32)),
               {"uninitialised"});
  expectError(concat(prepare(), multiply(true), commit, awaitPhase(0), fenceAfter, load, awaitLoads,
                     release(32)),
              "uninitialised");
}

TEST_F(TensorMemory, AnMmaNeedsEachWaitAndFenceAroundIt) {
  std::string body =
      concat(allocate(32), fillOperands(), "<0 fence.proxy.async;>", store(), "<1", awaitStores,
             "><4", fenceBefore, "> bar.sync 0; <5", fenceAfter, ">", multiply(true), "<2", commit,
             "><3", awaitPhase(0), "><6", fenceAfter, ">", load, awaitLoads, release(32));
  expectNeeded(body, {"missing proxy fence", "missing wait", "deadlock", "tensor-memory race"});
  for (int piece : {4, 5, 6})
    expectWarning(without(body, piece), tensorFenceWarning);
}

TEST_F(TensorMemory, AnMmaMustNotOverwriteWhatIsBeingLoaded) {
  std::string body =
      concat(prepare(), store(), awaitStores, barrierWithFences(), load, "<0", awaitLoads, "><2",
             fenceBefore, "><1 bar.sync 0;><3", fenceAfter, ">", multiply(false), finish());
  expectNeeded(body, {"overwritten while in use", "missing wait"});
  for (int piece : {2, 3})
    expectWarning(without(body, piece), tensorFenceWarning);
}

TEST_F(TensorMemory, OperandsAndColumnsMustOutliveTheirMma) {
  expectNeeded(concat(prepare(), multiply(false), commit, "<0", awaitPhase(0), ">", fillOperands(),
                      awaitPhase(0), release(32)),
               {"shared-memory race"});
  expectError(concat(prepare(), multiply(false), "bar.sync 0;", fillOperands(), finish()),
              "overwritten while in use");
  expectError(concat(prepare(), multiply(false), release(32)), "missing wait");
}

TEST_F(TensorMemory, OnlySomePairsArePipelined) {
  expectClean(concat(prepare(), multiply(false), multiply(true), finish()));
  expectClean(concat(prepare(), copy, multiply(false, 0, "[%r10+8]"), finish()));
  std::string reuse = concat(prepare(), copy, multiply(false, 0, "[%r10+8]"));
  expectWarning(concat(reuse, copy, finish()), tensorOrderWarning);
  expectWarning(concat(reuse, multiply(false, 8), finish()), tensorOrderWarning);
  expectClean(concat(reuse, commit, awaitPhase(0), fenceAfter, "bar.sync 0;", copy, finish(1)));
}

TEST_F(TensorMemory, TwoThreadsPipelineThroughFences) {
  std::string body = concat(prepare(), multiply(false), "<1", fenceBefore, "><0 bar.sync 0;><2",
                            fenceAfter, "> setp.eq.u32 %p7, %t, 32;", multiply(true), finish());
  expectNeeded(body, {"missing wait"});
  for (int piece : {1, 2})
    expectWarning(without(body, piece), tensorFenceWarning);
}

} // namespace
} // namespace heddle::sim::test
