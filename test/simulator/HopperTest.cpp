// Tensor maps from the host, and the pool of registers.
#include "Rig.h"

namespace heddle::sim::test {
namespace {

/// `in` as 6 rows of 20 words, 24 apart, in boxes of 4 rows of 8.
Rig withTensor() {
  Rig rig{.in = tabulate(144, [](uint32_t i) { return i + 1; }), .options = {.check = true}};
  rig.view = {reinterpret_cast<uintptr_t>(rig.in.data()), 4, 2, {20, 6}, {0, 96}, {8, 4}};
  return rig;
}

constexpr std::string_view takeMap = R"(
  mov.b64 %rd1, map; cvta.param.u64 %rd1, %rd1; prefetch.tensormap [%rd1];
  createpolicy.fractional.L2::evict_last.b64 %rd2, 1.0; elect.sync _|%p7, -1;
  mad.lo.u32 %r9, %t, 4, %s;)";

TEST(TensorMap, ALoadFillsWhatIsOutsideWithZeros) {
  Words out = withTensor().run(concat(takeMap, R"(
    @%p7 mbarrier.init.shared.b64 [smem+1024], 1; bar.sync 0;
    @%p7 mbarrier.arrive.expect_tx.shared.b64 _, [smem+1024], 128;
    @%p7 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint
        [smem], [%rd1, {16, 3}], [smem+1024], %rd2;
    wait: mbarrier.try_wait.parity.shared.b64 %p0, [smem+1024], 0; @!%p0 bra wait;
    ld.shared.u32 %r0, [%r9];)"));
  EXPECT_EQ(out, tabulate(32, [](uint32_t t) {
              return t % 8 < 4 && t / 8 < 3 ? (3 + t / 8) * 24 + 16 + t % 8 + 1 : 0;
            }));
}

TEST(TensorMap, AStoreSkipsWhatIsOutside) {
  Rig rig = withTensor();
  rig.run(concat(takeMap, R"(
    st.shared.u32 [%r9], 0; fence.proxy.async; bar.sync 0;
    @%p7 cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%rd1, {16, 4}], [smem];
    cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;)"));
  EXPECT_EQ(rig.in, tabulate(144, [](uint32_t i) {
              return i / 24 >= 4 && i % 24 >= 16 && i % 24 < 20 ? 0 : i + 1;
            }));
}

TEST(TensorMap, KeepsTheDriversLimits) {
  using View = runtime::TensorView;
  std::vector<std::pair<void (*)(View &), std::string_view>> cases = {
      {[](View &view) { view.rank = 6; }, "rank 6"},
      {[](View &view) { view.elementBytes = 3; }, "elements of 3"},
      {[](View &view) { view.address += 8; }, "address"},
      {[](View &view) { view.extents[1] = 0; }, "extent"},
      {[](View &view) { view.extents[1] = (uint64_t{1} << 32) + 1; }, "extent"},
      {[](View &view) { view.strides[1] = 104; }, "stride of 104"},
      {[](View &view) { view.strides[1] = uint64_t{1} << 40; }, "stride"},
      {[](View &view) { view.box[1] = 257; }, "box side of 257"},
      {[](View &view) { view.box[0] = 6; }, "rows of 24"},
      {[](View &view) { view.swizzleBytes = 16; }, "swizzle of 16"},
      {[](View &view) { view.box[0] = 16, view.swizzleBytes = 32; }, "rows of 64"}};
  for (auto [spoil, message] : cases) {
    Rig rig = withTensor();
    spoil(*rig.view);
    EXPECT_TRUE(contains(rig.fail(Status::Refused, ""), message));
  }
}

TEST(Multiprocessors, AreAnOption) {
  EXPECT_EQ(createSimulator()->multiprocessors(), 132U);
  EXPECT_EQ(Rig{.options = {.multiprocessors = 3}}.run("mov.u32 %r0, %nsmid;"), Words(32, 3));
}

TEST(RegisterPool, WarpgroupsTradeWithinWhatTheBlockHas) {
  Rig rig{.attributes = ".reqntid 384", .threads = 384};
  auto trade = [](int firstConsumer, int kept, int wanted) {
    return concat("setp.lt.u32 %p0, %t, ", firstConsumer, "; @%p0 setmaxnreg.dec.sync.aligned.u32 ",
                  kept, "; @!%p0 setmaxnreg.inc.sync.aligned.u32 ", wanted, ";");
  };
  rig.run(trade(128, 40, 232));
  EXPECT_TRUE(contains(rig.fail(Status::Fault, trade(128, 40, 240)), "waits for registers"));
  EXPECT_TRUE(contains(rig.fail(Status::Fault, trade(128, 40, 160)), "raise 168 registers to 160"));
  EXPECT_TRUE(contains(rig.fail(Status::Fault, trade(96, 40, 176)), "the same setmaxnreg"));
  EXPECT_TRUE(contains(rig.fail(Status::Refused, trade(128, 44, 232)), "multiple of 8"));
  std::string_view lower = "setmaxnreg.dec.sync.aligned.u32 40;";
  EXPECT_TRUE(contains(rig.fail(Status::Fault, concat("setp.lt.u32 %p0, %t, 32; @%p0 ", lower)),
                       "only a part of warpgroup 0"));
  rig.run(concat(lower, lower));
  EXPECT_TRUE(
      contains(rig.fail(Status::Fault, concat(lower, "setmaxnreg.dec.sync.aligned.u32 32;")),
               "must synchronise"));
  rig.attributes += " .maxnreg 128";
  EXPECT_TRUE(contains(rig.fail(Status::Fault, trade(128, 40, 232)), "deadlock"));
}

} // namespace
} // namespace heddle::sim::test
