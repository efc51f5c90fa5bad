// The state spaces, their checks, and atomics.
#include "Rig.h"

namespace heddle::sim::test {
namespace {

TEST(Memory, NarrowLoadsExtendToTheirRegister) {
  Rig rig{.threads = 1, .in = {0x80ff7f01}, .out = Words(4)};
  EXPECT_EQ(rig.run(R"(
    ld.global.nc.L1::evict_last.v2.s8 {%r0, %r1}, [%in+2]; ld.global.s16 %rd0, [%in+2];
    st.global.u8 [%out+5], %r1; st.global.u64 [%out+8], %rd0;)"),
            (Words{0xffffffff, 0x8000, 0xffff80ff, 0xffffffff}));
}

TEST(Memory, OneGenericLoadReachesADifferentSpaceInEachLane) {
  Rig rig{.module =
              ".const .u32 c[2] = {1, 40}; .global .u32 g = 50; .global .u64 at = generic(c) + 4;",
          .threads = 5,
          .in = {10}};
  EXPECT_EQ(rig.run(R"(
    .local .u32 l; .local .align 8 .u64 table[5];
    st.shared.u32 [smem], 20; st.local.u32 [l], 30;
    st.local.u64 [table], %in;
    cvta.shared.u64 %rd0, smem; st.local.u64 [table+8], %rd0;
    cvta.local.u64 %rd0, l; st.local.u64 [table+16], %rd0;
    ld.global.u64 %rd0, [at]; st.local.u64 [table+24], %rd0;
    cvta.global.u64 %rd0, g; st.local.u64 [table+32], %rd0;
    mov.u64 %rd0, table; mad.wide.u32 %rd0, %t, 8, %rd0; ld.local.u64 %rd0, [%rd0];
    ld.u32 %r0, [%rd0]; isspacep.shared %p0, %rd0; @%p0 add.u32 %r0, %r0, 1;)"),
            (Words{10, 21, 30, 40, 50}));
}

TEST(Memory, DynamicSharedMemoryFollowsTheStaticAtItsAlignment) {
  Rig rig{.module = ".shared .b8 unused[40000]; .shared .b8 used[10];", .threads = 1};
  EXPECT_EQ(rig.run("mov.u32 %r1, used; sub.u32 %r0, %s, %r1;"), Words{1024});
}

TEST(Memory, FreshStorageIsPoisoned) {
  for (std::string_view read : {"", "ld.shared.u32 %r0, [smem]; st.shared.u32 [smem], 0;",
                                ".local .u32 l; ld.local.u32 %r0, [l]; st.local.u32 [l], 0;"})
    EXPECT_EQ((Rig{.blocks = 8, .threads = 1}.run(read)), Words(8, 0x7fff7fff)) << read;
}

TEST(Memory, AnOverrunIsLocatedAndWritesNothing) {
  Rig rig{.threads = 64, .out = Words(40)};
  std::string message =
      rig.fail(Status::Fault, "setp.lt.u32 %p0, %t, 32; @%p0 ret;\nst.global.u32 [%mine], 1;");
  EXPECT_TRUE(message.starts_with(
      "test.ptx:4:1: error: out-of-bounds global store of 4 bytes at address 0x"));
  EXPECT_TRUE(contains(
      message,
      "offset 160 of out, which has 160 bytes (kernel 'k', block [0, 0, 0], warp 1, lane 8)"));
  EXPECT_EQ(rig.out, Words(40));
}

TEST(Memory, AFaultNamesTheSourceLine) {
  Rig rig{.module = R"(.file 1 "kernel.py" .file 2 "library.py")"};
  std::string message = rig.fail(
      Status::Fault,
      ".loc 2 7 3, function_name $name, inlined_at 1 12 5\nld.shared.u32 %r0, [smem+4096];");
  EXPECT_EQ(message,
            "library.py:7:3: error: out-of-bounds shared load of 4 bytes at offset 4096 of shared "
            "memory, which has 4096 bytes (kernel 'k', block [0, 0, 0], warp 0, lane 0)\n"
            "kernel.py:12:5: note: called from here\n"
            "test.ptx:4:1: note: at this instruction\n");
}

TEST(Memory, EveryKindOfBadAccessIsAFault) {
  std::vector<std::pair<std::string_view, std::string_view>> cases = {
      {"ld.global.u32 %r0, [%in-4];", "offset -4 of in"},
      {"ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%in+16];", "offset 16 of in, which has 24 bytes"},
      {"ld.global.u32 %r0, [%in+2];", "misaligned global load"},
      {"ld.u32 %r0, [0];", "out-of-bounds global load"},
      {"st.u32 [-4], 0;", "out-of-bounds global store"},
      {"red.global.add.u32 [%in+24], 1;", "out-of-bounds global atomic"},
      {"cvta.shared.u64 %rd0, smem; ld.global.u32 %r0, [%rd0];", "out-of-bounds global load"},
      {"st.shared.u32 [%s-4], 0;", "offset -4 of shared memory"},
      {"st.shared.u32 [%r9], 0;", "out-of-bounds shared store"},
      {"st.shared.v2.u32 [smem+4], {0, 0};", "misaligned shared store"},
      {".local .u32 l[2]; st.local.u32 [l+8], 0;", "offset 8 of local memory"},
      {".local .u32 l; atom.add.u32 %r0, [l], 1;", "forbidden local atomic"},
      {"ld.const.u32 %r0, [c+4];", "out-of-bounds constant load"},
      {"cvta.const.u64 %rd0, c; st.u32 [%rd0], 0;", "forbidden constant store"},
      {"ld.param.u64 %rd0, [out+8];", "out-of-bounds parameter load"},
      {"st.global.u32 [g+4], 0;", "offset 4 of variable 'g'"},
      {"cp.async.cg.shared.global [smem], [%in+16], 16;", "out-of-bounds global load"},
      {"cp.async.cg.shared.global [smem], [%in+16], 16, 12;", "out-of-bounds global load"},
      {"cp.async.cg.shared.global [smem], [%in+8], 16, 4;", "misaligned global load"},
      {"cp.async.cg.shared.global [smem+4096], [%in], 16;", "out-of-bounds shared store"},
      {"ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [smem+8];", "misaligned shared load"},
      {"ldmatrix.sync.aligned.m8n8.x1.b16 {%r0}, [%in];", "not in shared memory"}};
  for (auto [code, report] : cases) {
    Rig rig{.module = ".const .u32 c; .global .u32 g;", .in = Words(6)};
    EXPECT_TRUE(contains(rig.fail(Status::Fault, code), report)) << code;
  }
}

TEST(Memory, AtomicsUpdateAndReturnTheOldValue) {
  struct Case {
    std::string_view operation;
    uint32_t before;
    uint32_t operand;
    uint32_t after;
  };
  for (const Case &one :
       {Case{"min.s32", 1, -2U, -2U}, Case{"min.u32", 1, -2U, 1}, Case{"max.s32", -1U, 3, 3},
        Case{"and.b32", 6, 3, 2}, Case{"or.b32", 6, 3, 7}, Case{"xor.b32", 6, 3, 5},
        Case{"inc.u32", 2, 3, 3}, Case{"inc.u32", 3, 3, 0}, Case{"dec.u32", 0, 3, 3},
        Case{"dec.u32", 2, 3, 1}, Case{"exch.b32", 6, 3, 3},
        Case{"add.f32", 0x3f800000, 0x40000000, 0x40400000}, Case{"add.f32", 1, 1, 0},
        Case{"add.noftz.f16x2", 0x3c000001, 0x3c000001, 0x40000002},
        Case{"add.noftz.bf16x2", 0x3f804000, 0x3f804000, 0x40004080}}) {
    Rig rig{.threads = 1, .in = {one.before}};
    EXPECT_EQ(rig.run(concat("mov.b32 %r1, ", one.operand, "; atom.global.", one.operation,
                             " %r0, [%in], %r1;")),
              Words{one.before});
    EXPECT_EQ(rig.in, Words{one.after}) << one.operation;
  }
}

TEST(Memory, WideAtomics) {
  Rig rig{.threads = 1, .in = {1, 0, 2, 0}};
  rig.run(R"(.reg .b128 a, b, c; mov.b128 a, {1, 2}; mov.b128 b, {3, 4};
    atom.global.cas.b128 c, [%in], a, b; atom.global.cas.b128 c, [%in], a, a;
    atom.global.cas.b16 %h0, [%in+2], 0, 9;)");
  EXPECT_EQ(rig.in, (Words{0x90003, 0, 4, 0}));
}

TEST(Memory, AtomicsFromAllBlocksCount) {
  Rig rig{.blocks = 512, .threads = 128, .in = Words(8)};
  rig.run("red.global.add.u64 [%in], 0x80000000; red.global.add.v4.f32 [%in+16], {1.0, 2.0, 0.0, "
          "-1.0};");
  EXPECT_EQ(rig.in, (Words{0, 32768, 0, 0, 0x47800000, 0x48000000, 0, 0xc7800000}));
}

} // namespace
} // namespace heddle::sim::test
