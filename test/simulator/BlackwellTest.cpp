// Blackwell's instructions beside `tcgen05`, where stock Triton's code does not reach.
#include "TensorRig.h"

#include <bit>

namespace heddle::sim::test {
namespace {

using Blackwell = TensorRig;

constexpr std::string_view tryToCancel = R"(
  mbarrier.arrive.expect_tx.shared.b64 _, [%s+1024], 16;
  clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [%s], [%s+1024];
  <0 { again: mbarrier.try_wait.parity.shared.b64 %p0, [%s+1024], %r3; @!%p0 bra again; }>
  xor.b32 %r3, %r3, 1; ld.shared.b128 response, [%s]; fence.proxy.async;
  clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 %p1, response;)";

TEST_F(Blackwell, CancelledBlocksAreDoneByOthers) {
  rig.threads = 1;
  rig.blocks = 40;
  rig.options.multiprocessors = 3;
  std::string body = concat(R"(.reg .b128 response;
    mbarrier.init.shared.b64 [%s+1024], 1; mov.u32 %r2, %b; mov.u32 %r3, 0;
    next: mad.wide.u32 %rd1, %r2, 4, %out; add.u32 %r4, %b, 100; red.global.add.u32 [%rd1], %r4;)",
                            tryToCancel, R"(
    @%p1 clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %r2, response;
    @%p1 bra next;)");
  Words out = Rig(rig).run(without(body, -1) + "ret;");
  for (uint32_t block = 0; block < out.size(); ++block)
    EXPECT_TRUE(block < 3 ? out[block] == 100 + block : out[block] >= 100 && out[block] < 103)
        << block;
  expectError(without(body, 0) + "ret;", "missing wait");
  EXPECT_TRUE(contains(faultOf(without(concat(body, tryToCancel), -1)), "seen such a try fail"));
}

TEST_F(Blackwell, TmaPadsFourBitElements) {
  rig.threads = 32;
  rig.in = tabulate(64, [](uint32_t i) { return i + 1; });
  auto first = reinterpret_cast<uintptr_t>(rig.in.data());
  uint32_t skipped = -first % 32 / 4;
  rig.view = {first + 4 * skipped, 1, 2, {128, 2}, {0, 64}, {128, 1}, 0, /*padsFp4=*/true};
  std::string body = concat(prologue, R"(
    mov.b64 %rd1, map; cvta.param.u64 %rd1, %rd1;
    @%p7 mbarrier.init.shared.b64 [%s+1024], 1; bar.sync 0;
    @%p7 mbarrier.arrive.expect_tx.shared.b64 _, [%s+1024], 64;
    @%p7 cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes
        [%s], [%rd1, {0, 1}], [%s+1024];)",
                            awaitPhase(0),
                            "and.b32 %r1, %t, 2; setp.eq.u32 %p1, %r1, 0;"
                            "@%p1 ld.shared.u32 %r0, [%r9];");
  EXPECT_EQ(rig.run(body), tabulate(32, [=](uint32_t t) {
              return t % 4 < 2 ? skipped + 17 + t / 4 * 2 + t % 4 : 0;
            }));
  rig.view->box[0] = 64;
  EXPECT_TRUE(contains(rig.fail(Status::Refused, body), "rows of 128"));
}

TEST_F(Blackwell, LdmatrixSpreadsPaddedElements) {
  rig.threads = 32;
  EXPECT_EQ(rig.run(concat(prologue, R"(
    st.shared.u32 [%r9], 0x76543210; bar.sync 0; and.b32 %r1, %t, 7; mad.lo.u32 %r1, %r1, 16, %s;
    ldmatrix.sync.aligned.m8n16.x1.shared.b8x16.b4x16_p64 {%r0}, [%r1];)")),
            tabulate(32, [](uint32_t t) { return t % 2 == 0 ? 0x03020100 : 0x07060504; }));
}

TEST_F(Blackwell, AWarpReducesFloats) {
  rig.threads = 32;
  auto reduce = [&](std::string_view how) {
    return rig.run(concat("sub.s32 %r1, %t, 20; cvt.rn.f32.s32 %r1, %r1; setp.eq.u32 %p1, %t, 31;"
                          "@%p1 mov.b32 %r1, 0x7fc00000; redux.sync.",
                          how, ".f32 %r0, %r1, -1;"));
  };
  EXPECT_EQ(reduce("max"), Words(32, std::bit_cast<uint32_t>(10.0F)));
  EXPECT_EQ(reduce("min"), Words(32, std::bit_cast<uint32_t>(-20.0F)));
  EXPECT_EQ(reduce("max.abs"), Words(32, std::bit_cast<uint32_t>(20.0F)));
  EXPECT_EQ(reduce("min.NaN"), Words(32, 0x7fffffff));
}

TEST_F(Blackwell, AThreadMovesThirtyTwoBytes) {
  rig.threads = 1;
  rig.in = tabulate(24, [](uint32_t i) { return i; });
  uint32_t skipped = -reinterpret_cast<uintptr_t>(rig.in.data()) % 32 / 4;
  auto move = [](uint32_t word) {
    return concat("add.u64 %rd1, %in, ", 4 * word, R"(;
      ld.global.v8.u32 {%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7}, [%rd1];
      st.global.v8.u32 [%rd1+32], {%r7, %r6, %r5, %r4, %r3, %r2, %r1, %r0};)");
  };
  rig.run(move(skipped));
  for (uint32_t i = 0; i < 8; ++i)
    EXPECT_EQ(rig.in[skipped + 8 + i], skipped + 7 - i);
  EXPECT_TRUE(contains(rig.fail(Status::Fault, move(skipped ^ 4)), "misaligned"));
}

} // namespace
} // namespace heddle::sim::test
