// For kernels that use tensor memory, under the checker.
#pragma once

#include "CheckerRig.h"

namespace heddle::sim::test {

constexpr std::string_view fenceBefore = "tcgen05.fence::before_thread_sync;";
constexpr std::string_view fenceAfter = "tcgen05.fence::after_thread_sync;";
constexpr std::string_view awaitLoads = "tcgen05.wait::ld.sync.aligned;";
constexpr std::string_view awaitStores = "tcgen05.wait::st.sync.aligned;";

/// A and B follow one another from here in shared memory. Each has 128 rows of 32 bytes, with all
/// of the first 16 bytes before all of the second.
constexpr uint32_t operandsAt = 2048, operandBytes = 4096;

/// Gives %p6 to the first warp, the allocation in %r10, the warp's own lanes of it in %r11, and the
/// descriptors of A and B in %rd2 and %rd3.
inline std::string allocate(unsigned columns, unsigned group = 1) {
  return concat("setp.lt.u32 %p6, %t, 32; @%p6 tcgen05.alloc.cta_group::", group,
                ".sync.aligned.shared::cta.b32 [%s+1032], ", columns,
                "; @%p6 bar.warp.sync -1; setp.eq.u32 %p5, %t, 0;"
                "@%p5 mbarrier.init.shared.b64 [%s+1024], 1; bar.sync 0;"
                "ld.shared.u32 %r10, [%s+1032]; and.b32 %r11, %t, 96;"
                "mad.lo.u32 %r11, %r11, 65536, %r10; add.u32 %r1, %s, ",
                operandsAt,
                "; bfe.u32 %r1, %r1, 4, 14; cvt.u64.u32 %rd2, %r1;"
                "or.b64 %rd2, %rd2, 0x400800800000; add.u64 %rd3, %rd2, ",
                operandBytes / 16, ";");
}

inline std::string barrierWithFences(unsigned group = 1) {
  return concat(fenceBefore,
                group == 1 ? "bar.sync 0;"
                           : "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;",
                fenceAfter);
}

inline std::string release(unsigned columns, unsigned group = 1) {
  return concat(barrierWithFences(group), "@%p6 tcgen05.dealloc.cta_group::", group,
                ".sync.aligned.b32 %r10, ", columns, ";");
}

/// The instruction descriptor of tf32 operands and an f32 accumulator.
constexpr uint32_t describeTf32(unsigned m, unsigned n) {
  return 1 << 4 | 2 << 7 | 2 << 10 | n / 8 << 17 | m / 16 << 24;
}

class TensorRig : public Checker {
protected:
  void SetUp() override {
    Checker::SetUp();
    rig.target = "sm_100a";
    rig.threads = 128;
    rig.sharedBytes = operandsAt + 2 * operandBytes;
  }

  std::string faultOf(std::string_view body, Status::Code code = Status::Fault) {
    return Rig(rig).fail(code, concat(prologue, body));
  }
};

} // namespace heddle::sim::test
