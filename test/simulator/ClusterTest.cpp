// Blocks that reach one another's shared memory, under the checker.
#include "CheckerRig.h"

namespace heddle::sim::test {
namespace {

class Clusters : public Checker {
protected:
  void SetUp() override {
    Checker::SetUp();
    rig.attributes = ".reqnctapercluster 2 .explicitcluster";
    rig.blocks = 4;
  }
};

constexpr std::string_view clusterBarrier =
    "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;";
/// Gives the block's rank in %r10, and the other's shared memory in %r11.
constexpr std::string_view findPeer =
    "mov.u32 %r10, %cluster_ctarank; xor.b32 %r1, %r10, 1; mapa.shared::cluster.u32 %r11, %s, %r1;";

TEST_F(Clusters, KnowTheirPlaces) {
  rig.threads = 1;
  EXPECT_EQ(rig.run(concat(findPeer, R"(
    getctarank.shared::cluster.u32 %r0, %r11; mov.u32 %r1, %clusterid.x; mad.lo.u32 %r0, %r1, 10, %r0;
    mov.u32 %r1, %cluster_nctaid.x; mad.lo.u32 %r0, %r1, 100, %r0;)")),
            (Words{201, 200, 211, 210}));
  rig.blocks = 3;
  EXPECT_TRUE(contains(rig.fail(Status::Refused, ""), "not made of whole clusters of 2x1x1"));
}

TEST_F(Clusters, ExchangeThroughSharedMemory) {
  std::string body = concat(findPeer, "mad.lo.u32 %r2, %t, 4, %r11; <0", clusterBarrier,
                            "> st.shared::cluster.u32 [%r2], %n; <1", clusterBarrier,
                            "> ld.shared.u32 %r0, [%r9];");
  EXPECT_EQ(Rig(rig).run(concat(prologue, without(body, -1))),
            tabulate(256, [](uint32_t n) { return n ^ 64; }));
  expectError(without(body, 0), "missing cluster barrier");
  expectError(concat(without(body, 1), "mov.u32 %r0, 0;", clusterBarrier), "shared-memory race");
  expectError(concat(findPeer, clusterBarrier, "st.shared.u32 [%r11], 1;"),
              "out-of-bounds shared store");
}

TEST_F(Clusters, ABlockMustOutliveItsVisitors) {
  // One rank leaves before the visit, and the other after it.
  std::string reports;
  for (int visitor : {0, 1}) {
    std::string body = concat(findPeer, clusterBarrier, "setp.eq.u32 %p0, %r10, ", visitor,
                              "; @%p0 st.shared::cluster.u32 [%r11], 1;");
    expectClean(concat(body, clusterBarrier));
    reports += Rig(rig).fail(Status::Fault, body);
  }
  EXPECT_TRUE(contains(reports, "which has exited"));
  EXPECT_TRUE(contains(reports, "ends the block while another may still use its shared memory"));
}

TEST_F(Clusters, AtomicsNeedTheirScope) {
  auto add = [](std::string_view scope) {
    return concat("@%p7 st.shared.u32 [%s], 0; mapa.shared::cluster.u32 %r1, %s, 0;",
                  clusterBarrier, "red.", scope, ".shared::cluster.add.u32 [%r1], 1;",
                  clusterBarrier);
  };
  expectClean(add("cluster"));
  expectError(add("cta"), "shared-memory race");
}

/// Each block loads half of a stage for both, twice. The barriers are "full" and then "empty".
TEST_F(Clusters, MulticastThroughARing) {
  rig.in = tabulate(64, std::identity());
  std::string load = R"(
    @%p7 mbarrier.arrive.expect_tx.shared.b64 _, [%s+1024], 256;
    @%p7 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
        [%r12], [%rd1], 128, [%s+1024], 3;)";
  std::string body =
      concat(findPeer, R"(
    mad.lo.u32 %r12, %r10, 128, %s; mad.wide.u32 %rd1, %r10, 128, %in;
    @%p7 mbarrier.init.shared.b64 [%s+1024], 1; @%p7 mbarrier.init.shared.b64 [%s+1032], 128;
    <0 fence.mbarrier_init.release.cluster;> barrier.cluster.arrive.relaxed; barrier.cluster.wait;)",
             load, awaitPhase(0), R"(ld.shared.u32 %r0, [%r9]; fence.proxy.async;
    mbarrier.arrive.shared.b64 _, [%s+1032]; mbarrier.arrive.shared::cluster.b64 _, [%r11+1032];
    <1)",
             awaitPhase(0, 1032), ">", load, awaitPhase(1), "ld.shared.u32 %r0, [%r9];");
  expectClean(without(body, -1));
  expectError(without(body, 0), "shared-memory race");
  Rig(rig).fail(Status::Fault, concat(prologue, without(body, 1)));
  EXPECT_EQ(rig.run(concat(prologue, without(body, -1))),
            tabulate(256, [](uint32_t n) { return n % 64; }));
  EXPECT_EQ(rig.counters.tmaBytes, 4U * 2 * 128);
}

TEST_F(Clusters, ADeadlockNamesTheBlocks) {
  EXPECT_TRUE(contains(rig.fail(Status::Fault, "barrier.cluster.wait;"),
                       "warp 1 of block [1, 0, 0] waits for the cluster's barrier"));
}

} // namespace
} // namespace heddle::sim::test
