// Single instructions at their edges. The expected values are worked out from the ISA's text.
#include "Rig.h"

namespace heddle::sim::test {
namespace {

/// The code leaves its result in `d16`, `d32`, `d64` or the predicate `q`: the one that it names.
struct Case {
  std::string_view code;
  uint64_t expected;
};

void check(std::initializer_list<Case> cases) {
  for (const Case &one : cases) {
    auto names = [&](std::string_view name) {
      return one.code.find(name) != std::string_view::npos;
    };
    std::string_view widen = "selp.u64 d64, 1, 0, q;";
    if (names("d64"))
      widen = "";
    else if (names("d32"))
      widen = "cvt.u64.u32 d64, d32;";
    else if (names("d16"))
      widen = "cvt.u64.u16 d64, d16;";
    Rig rig{.target = "sm_100a", .threads = 1, .out = Words(2)};
    Words out = rig.run(concat(".reg .b16 d16; .reg .b32 d32; .reg .b64 d64; .reg .pred q; ",
                               one.code, ";", widen, "st.global.b64 [%out], d64; ret;"));
    EXPECT_EQ(hex(uint64_t{out[1]} << 32 | out[0]), hex(one.expected)) << one.code;
  }
}

TEST(Arithmetic, BlockScales) {
  check({{"cvt.rz.satfinite.ue8m0x2.f32 d16, 3.0, 0.25", 0x807d},
         {"cvt.rp.satfinite.ue8m0x2.f32 d16, 3.0, 0.25", 0x817d},
         {"cvt.rp.satfinite.ue8m0x2.f32 d16, 0f7f7fffff, 0f7fc00000", 0xfeff},
         {"mov.b32 %r1, 0x40400000; cvt.rz.ue8m0x2.bf16x2 d16, %r1", 0x8000},
         {"cvt.rn.bf16x2.ue8m0x2 d32, 0x8100", 0x40800040}});
}

TEST(Arithmetic, Integers) {
  check({{"add.s16 d16, 0x7fff, 2", 0x8001},
         {"add.sat.s32 d32, 0x7fffffff, 1", 0x7fffffff},
         {"sub.sat.s32 d32, -2, 0x7fffffff", 0x80000000},
         {"add.u16x2 d32, 0x0001ffff, 0x00020002", 0x00030001},
         {"mul.hi.u32 d32, 0xffffffff, 0xffffffff", 0xfffffffe},
         {"mul.hi.s32 d32, -1, 1", 0xffffffff},
         {"mul.hi.u64 d64, 0x8000000000000000, 6", 3},
         {"mul.hi.s64 d64, 0x8000000000000000, 6", 0xfffffffffffffffd},
         {"mul.hi.u16 d16, 0xffff, 0xffff", 0xfffe},
         {"mul.wide.s16 d32, -2, 300", 0xfffffda8},
         {"mad.wide.s32 d64, -2, 3, 1", 0xfffffffffffffffb},
         {"mad.wide.u32 d64, 0xffffffff, 2, 2", 0x200000000},
         {"mad.hi.sat.s32 d32, 0x7fffffff, 0x7fffffff, 0x7fffffff", 0x7fffffff},
         {"mul24.lo.s32 d32, 0x00ffffff, 5", 0xfffffffb},
         {"mad24.hi.u32 d32, 0x800000, 0x800000, 1", 0x40000001},
         {"div.s32 d32, -7, 2", 0xfffffffd},
         {"rem.s32 d32, -7, 2", 0xffffffff},
         {"div.s32 d32, 0x80000000, -1", 0x80000000},
         {"rem.s64 d64, 0x8000000000000000, -1", 0},
         {"div.u32 d32, 7, 0", 0xffffffff},
         {"abs.s16 d16, -5", 5},
         {"neg.s64 d64, 1", UINT64_MAX},
         {"min.s16 d16, -1, 1", 0xffff},
         {"min.u16 d16, -1, 1", 1},
         {"max.relu.s32 d32, -4, -3", 0},
         {"max.s16x2 d32, 0xffff0005, 0x0001fff0", 0x00010005},
         {"sad.s32 d32, -3, 4, 10", 17},
         {"dp4a.s32.u32 d32, 0xff010203, 0xff010101, 1", 0xffffff08},
         {"dp2a.hi.u32.s32 d32, 0x00020003, 0xff040000, 0", 10}});
}

TEST(Arithmetic, Carries) {
  check({{"add.cc.u32 %r1, 0xffffffff, 1; addc.u32 d32, 5, 0", 6},
         {"add.cc.u64 %rd1, -1, -1; addc.cc.u64 %rd1, -1, 0; addc.u64 d64, 0, 0", 1},
         {"sub.cc.u32 %r1, 0, 1; subc.u32 d32, 5, 0", 4},
         {"sub.cc.u32 %r1, 1, 1; subc.u32 d32, 5, 0", 5},
         {"sub.cc.u32 %r1, 1, 1; addc.u32 d32, 0, 0", 1},
         {"mad.lo.cc.u32 %r1, 0xffffffff, 0xffffffff, 0xffffffff; madc.hi.u32 d32, 0xffffffff, "
          "0xffffffff, 0",
          0xffffffff}});
}

TEST(Arithmetic, Bits) {
  check({{"shl.b32 d32, 1, 32", 0},
         {"shl.b16 d16, 0x8001, 1", 2},
         {"shr.s16 d16, 0x8000, 99", 0xffff},
         {"shl.b16 %h0, 0xffff, 8; shr.u16 d16, %h0, 8", 0xff},
         {"shr.u64 d64, -1, 64", 0},
         {"shf.l.wrap.b32 d32, 0x80000000, 1, 33", 3},
         {"shf.l.clamp.b32 d32, 7, 9, 40", 7},
         {"shf.r.clamp.b32 d32, 7, 9, 40", 9},
         {"shf.r.wrap.b32 d32, 2, 1, 1", 0x80000001},
         {"lop3.b32 d32, 0xf0, 0xcc, 0xaa, 0x1a", 0x1a},
         {"lop3.or.b32 _|q, 1, 2, 4, 0x80, 0", 0},
         {"cnot.b16 d16, 0", 1},
         {"popc.b64 d32, 0xf00000001", 5},
         {"clz.b64 d32, 0", 64},
         {"bfind.s32 d32, -5", 2},
         {"bfind.u32 d32, 0", 0xffffffff},
         {"bfind.shiftamt.u64 d32, 0x100", 55},
         {"fns.b32 d32, 0xaaaaaaaa, 3, 2", 5},
         {"fns.b32 d32, 0xaaaaaaaa, 2, -1", 1},
         {"brev.b32 d32, 6", 0x60000000},
         {"bfe.s32 d32, 0xf00, 8, 4", 0xffffffff},
         {"bfe.u32 d32, 0xf0000000, 30, 8", 3},
         {"bfe.s32 d32, 0x80000000, 40, 8", 0xffffffff},
         {"bfe.s64 d64, -1, 3, 0", 0},
         {"bfi.b32 d32, 0xff, 0x11111111, 28, 8", 0xf1111111},
         {"szext.wrap.s32 d32, 0xb, 4", 0xfffffffb},
         {"bmsk.clamp.b32 d32, 4, 99", 0xfffffff0},
         {"prmt.b32 d32, 0x33221100, 0xf7665544, 0xf740", 0xfff74400},
         {"prmt.b32.b4e d32, 0x33221100, 0x77665544, 1", 0x66770011},
         {"mov.b64 d64, {1, 2, 3, 4}", 0x0004000300020001},
         {"mov.b32 {_, d16}, 0x12345678", 0x1234},
         {".reg .b128 w; mov.b128 w, {5, 6}; mov.b128 {_, d64}, w", 6}});
}

TEST(Arithmetic, Rounding) {
  // 0f33800000 is half a unit in the last place of 1.
  check({{"add.rn.f32 d32, 1.0, 0f33800000", 0x3f800000},
         {"add.rp.f32 d32, 1.0, 0f33800000", 0x3f800001},
         {"sub.rm.f32 d32, -1.0, 0f33000000", 0xbf800001},
         {"sub.rm.f32 d32, 1.0, 1.0", 0x80000000},
         {"mul.rz.f32 d32, 0f7f7fffff, 2.0", 0x7f7fffff},
         {"fma.rn.f32 d32, 0f3f800001, 0f3f800001, 0fbf800002", 0x28800000},
         {"fma.rp.f64 d64, 1.0, 1.0, 0d0000000000000001", 0x3ff0000000000001},
         {"div.rn.f32 d32, 1.0, 3.0", 0x3eaaaaab},
         {"div.rz.f32 d32, 1.0, 3.0", 0x3eaaaaaa},
         {"rcp.rp.f64 d64, 3.0", 0x3fd5555555555556},
         {"sqrt.rp.f32 d32, 2.0", 0x3fb504f4},
         {"add.rp.f32 %r1, 1.0, 1.0; add.f32 d32, 1.0, 0f33800000", 0x3f800000},
         {"mov.b64 %rd1, {1.0, 2.0}; mov.b64 %rd2, {0f33800000, 1.0};"
          "add.rp.f32x2 d64, %rd1, %rd2",
          0x404000003f800001}});
}

TEST(Arithmetic, SpecialValues) {
  check({{"add.f32 d32, 0f00000001, 0f00000001", 2},
         {"add.ftz.f32 d32, 0f00000001, 0f00000001", 0},
         {"mul.ftz.f32 d32, 0f80800000, 0.5", 0x80000000},
         {"add.sat.f32 d32, 0.75, 0.75", 0x3f800000},
         {"mul.sat.f32 d32, 0f7f800000, 0.0", 0},
         {"mul.f32 d32, 0f7f800000, 0.0", 0x7fffffff},
         {"div.approx.f32 d32, 1.0, 0f7f000000", 0},
         {"rcp.approx.ftz.f64 d64, 3.0", 0x3fd5555500000000},
         {"ex2.approx.f32 d32, -149.0", 1},
         {"ex2.approx.ftz.f32 d32, -149.0", 0},
         {"min.f32 d32, 0f7fc00000, 2.0", 0x40000000},
         {"min.NaN.f32 d32, 2.0, 0f7fc00000", 0x7fffffff},
         {"min.f32 d32, 0.0, -0.0", 0x80000000},
         {"max.f64 d64, -0.0, 0.0", 0},
         {"max.f32 d32, 1.0, 0f7fc00000, 4.0", 0x40800000},
         {"max.abs.f32 d32, 1.0, -4.0, 2.0", 0x40800000},
         {"min.xorsign.abs.f32 d32, -4.0, 2.0", 0xc0000000},
         {"abs.ftz.f32 d32, 0f80000001", 0},
         {"neg.f64 d64, 0.0", 0x8000000000000000},
         {"copysign.f32 d32, -1.0, 2.0", 0xc0000000},
         {"testp.normal.f32 q, 0.0", 1},
         {"testp.subnormal.f64 q, 0d8000000000000001", 1},
         {"testp.finite.f32 q, 0fff800000", 0},
         {"testp.notanumber.f32 q, 0fffc00000", 1}});
}

TEST(Arithmetic, NarrowFloats) {
  check({{"mov.b32 %r1, 0x3c004000; add.f16x2 d32, %r1, %r1", 0x40004400},
         {"mov.b16 %h0, 0x7bff; add.f16 d16, %h0, %h0", 0x7c00},
         {"mov.b16 %h0, 1; add.ftz.f16 d16, %h0, %h0", 0},
         {"mov.b32 %r1, 0xbf804000; fma.rn.relu.bf16x2 d32, %r1, %r1, %r1", 0x000040c0},
         // The product is a tie, which only the tiny addend breaks.
         {"mov.b16 %h0, 0x3f88; mov.b16 %h1, 1; fma.rn.bf16 d16, %h0, %h0, %h1", 0x3f91},
         {"mov.b32 %r1, 0x7e003c00; mov.b32 %r2, 0x40004000; max.NaN.f16x2 d32, %r1, %r2",
          0x7fff4000},
         {"mov.b32 %r1, 0x3c00bc00; neg.f16x2 d32, %r1", 0xbc003c00},
         {"mov.b32 %r1, 0x42000000; ex2.approx.f16x2 d32, %r1", 0x48003c00},
         {"mov.b16 %h0, 0x4000; fma.rn.f32.f16 d32, %h0, %h0, 1.0", 0x40a00000}});
}

TEST(Arithmetic, Comparisons) {
  check({{"setp.lt.s16 q, 0x8000, 0", 1},
         {"setp.lo.u64 q, -1, 0", 0},
         {"setp.ne.f32 q, 0f7fc00000, 1.0", 0},
         {"setp.neu.f32 q, 0f7fc00000, 1.0", 1},
         {"setp.num.f64 q, 1.0, 2.0", 1},
         {"setp.eq.ftz.f32 q, 0f00000001, 0.0", 1},
         {"setp.lt.s32 %p0|q, 1, 2", 0},
         {"mov.pred q, 0; setp.lt.and.s32 q, 1, 2, !q", 1},
         {"mov.b32 %r1, 0x3c004000; mov.b32 %r2, 0x40003c00; setp.lt.f16x2 %p0|q, %r1, %r2", 1},
         {"mov.b32 %r1, 0x3c004000; mov.b32 %r2, 0x40003c00; set.lt.u32.f16x2 d32, %r1, %r2",
          0xffff0000},
         {"set.gt.f32.s32 d32, 2, 1", 0x3f800000},
         {"slct.b32.f32 d32, 1, 2, -0.0", 1},
         {"slct.b64.s32 d64, 1, 2, -1", 2}});
}

TEST(Arithmetic, Conversions) {
  check({{"cvt.s64.s8 d64, 0x80", 0xffffffffffffff80},
         {"cvt.u32.s8 d32, 0x80", 0xffffff80},
         {"cvt.u16.s8 d32, 0x80", 0xff80},
         {"cvt.s8.u32 d64, 0x180", 0xffffffffffffff80},
         {"mov.b64 %rd1, 0x1234567880; cvt.s32.s8 d32, %rd1", 0xffffff80},
         {"cvt.sat.u8.s32 d16, -4", 0},
         {"cvt.sat.s16.u64 d16, -1", 0x7fff},
         {"cvt.rni.s32.f32 d32, 2.5", 2},
         {"cvt.rmi.s32.f32 d32, -0.5", 0xffffffff},
         {"cvt.rzi.u32.f32 d32, -3.0", 0},
         {"cvt.rzi.s64.f64 d64, 1e30", 0x7fffffffffffffff},
         {"cvt.rzi.s32.f32 d32, 0f7fc00000", 0},
         {"cvt.rzi.s32.f64 d32, 0d7ff8000000000000", 0x80000000},
         {"cvt.rpi.f32.f32 d32, -0.5", 0x80000000},
         {"cvt.sat.f32.f32 d32, 1.5", 0x3f800000},
         {"cvt.rz.f32.u64 d32, -1", 0x5f7fffff},
         {"cvt.rm.f64.s64 d64, 0x8000000000000001", 0xc3e0000000000000},
         {"cvt.rn.f16.s32 d16, 2049", 0x6800},
         {"cvt.rz.f16.f32 d16, 1e9", 0x7bff},
         {"cvt.rn.satfinite.f16.f32 d16, 0fff800000", 0xfbff},
         {"cvt.rn.relu.f16x2.f32 d32, 1.0, -1.0", 0x3c000000},
         {"cvt.rn.bf16x2.f32 d32, 1.0, 2.0", 0x3f804000},
         {"cvt.rna.tf32.f32 d32, 0f3f801000", 0x3f802000},
         {"cvt.rn.tf32.f32 d32, 0f3f801000", 0x3f800000},
         {"cvt.rn.satfinite.e4m3x2.f32 d16, 1000.0, 0f7fc00000", 0x7e7f},
         {"cvt.rn.satfinite.e5m2x2.f32 d16, 0f7f800000, -1.0", 0x7bbc},
         {"mov.b16 %h0, 0x7e01; cvt.rn.f16x2.e4m3x2 d32, %h0", 0x5f001800},
         {"mov.b32 %r1, 0x5f001800; cvt.rn.satfinite.e4m3x2.f16x2 d16, %r1", 0x7e01},
         {"cvt.rn.satfinite.e2m1x2.f32 d16, 100.0, -0.5", 0x79},
         {"cvt.pack.sat.u8.s32.b32 d32, 300, -1, 0x1234", 0x1234ff00}});
}

} // namespace
} // namespace heddle::sim::test
