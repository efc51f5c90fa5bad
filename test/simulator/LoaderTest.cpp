// What the loader accepts, and how it refuses the rest.
#include "Rig.h"

#include <random>

namespace heddle::sim::test {
namespace {

Status load(std::string_view text) {
  std::unique_ptr<Simulator> simulator = createSimulator();
  std::unique_ptr<runtime::Module> module;
  return simulator->load({"", "test.ptx", text, ""}, module);
}

TEST(Loader, ScopesHaveTheirOwnRegistersAndLabels) {
  Words out = Rig{.threads = 1}.run(R"(
    mov.u32 %r0, 1;
    { .reg.b32 %r0; mov.u32 %r0, 50; bra skip; trap; skip: }
    { .reg .b32 x1<3>; mov.u32 x12, 2; { bra skip; } trap; skip: add.u32 %r0, %r0, x12; })");
  EXPECT_EQ(out, Words{3});
}

TEST(Loader, NumbersAndExpressions) {
  for (auto [text, value] :
       {std::pair("017", 15U), std::pair("0b101U", 5U), std::pair("-0X10", -16U),
        std::pair("WARP_SZ", 32U), std::pair("(1 << 4) + 2 * 3 | 1", 23U),
        std::pair("1.5e+0", 0x3fc00000U)})
    EXPECT_EQ(Rig{.threads = 1}.run(concat("mov.b32 %r0, ", text, ";")), Words{value}) << text;
}

TEST(Loader, NestedAndPartialInitialisers) {
  Rig rig{.module = ".global .s32 m[][3] = {{1}, {2, -3}};", .threads = 6};
  EXPECT_EQ(rig.run("mov.u64 %rd0, m; mad.wide.u32 %rd0, %t, 4, %rd0; ld.global.u32 %r0, [%rd0];"),
            (Words{1, 0, 0, 2, -3U, 0}));
}

TEST(Loader, AcceptsWindowsTextAndDebugSections) {
  Status status =
      load("\xef\xbb\xbf// comment\r\n.version 8.0\r\n.target sm_80, debug\r\n.address_size 64\r\n"
           ".entry k() /* a\r\nb */ {\r\n.pragma \"nounroll\";\r\nret;\r\n}\r\n"
           ".file 1 \"a.cu\", 1700000000, 42\r\n.section .debug_info { $L: .b32 .debug_abbrev+4 "
           ".b8 1, 2 }\r\n");
  EXPECT_FALSE(status.failed()) << status.message;
}

TEST(Loader, ReadsRareRegistersAndDirectives) {
  Rig rig{.attributes = ".minnctapersm 1 .maxnctapersm 2 .maxclusterrank 8", .threads = 1};
  for (const char *name : {"%envreg1", "%envreg2", "%gridid", "%clock_hi"})
    EXPECT_EQ(rig.run(concat("mov.u32 %r0, ", name, "; add.u32 %r0, %r0, 7;")), Words{7}) << name;
  for (const char *name : {"%clock64", "%globaltimer"})
    EXPECT_EQ(rig.run(concat("mov.u64 %rd0, ", name, "; setp.ne.u64 %p0, %rd0, 0;",
                             "selp.u32 %r0, 1, 0, %p0;")),
              Words{1})
        << name;
}

TEST(Loader, RefusalsAreLocatedAndNameTheCulprit) {
  std::vector<std::pair<std::string_view, std::string_view>> cases = {
      {"  frobnicate.b32 %r0;", "3:3: error: unknown instruction 'frobnicate.b32'"},
      {"add.s32.fast %r0, 1, 2;",
       "3:1: error: in 'add.s32.fast': the modifier '.fast' is not supported here"},
      {"add.f33 %r0, 1, 2;", "3:1: error: in 'add.f33': expected a type"},
      {"add.s32 %r0, 1;", "too few operands"},
      {"add.s32 %r0, 1, 2, 3;", "3:20: error: in 'add.s32': too many operands"},
      {"add.s32 %r0, %rd0, 2;",
       "3:14: error: in 'add.s32': '%rd0' cannot be an operand of type .s32"},
      {"add.s32 %r64, 1, 2;", "3:9: error: unknown name '%r64'"},
      {"mov.u32 %laneid, 1;", "'%laneid' cannot be written"},
      {"cvt.f32.s32 %r0, 1;", "needs a rounding mode"},
      {"bra nowhere;", "3:5: error: unknown label 'nowhere'"},
      {"a: a:", "defined twice"},
      {"ld.global.u32 %r0, [smem];", "'smem' is in another state space"},
      {"ld.global.v2.u32 {%r0}, [%in];", "expected 2 elements, found 1"},
      {"mov.u32 %r0, 09;", "'09' is not a number"},
      {"mov.u32 %r0, 1 / 0;", "division by zero"},
      {"mov.u32 %r0, 1", "4:1: error: expected ';', found 'st'"},
      {"/* open", "3:1: error: this comment never ends"},
      {"call outside;", "'outside' is not defined in this file"},
      {".local .b8 big[1000000]; st.local.u8 [big], 0;", "local memory is limited"},
      {"stmatrix.sync.aligned.m8n8.x1.shared.b16 [smem], {0};",
       "it needs sm_90, and the target is sm_80"},
      {"wgmma.fence.sync.aligned;", "it needs sm_90a"},
      {"mma.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32 {0}, {0}, {0}, {0};", "no such shape"}};
  for (auto [code, report] : cases)
    EXPECT_TRUE(contains(
        Rig{.target = "sm_80", .module = ".extern .func outside();"}.fail(Status::Refused, code),
        report));
  EXPECT_TRUE(contains(load("").message, "test.ptx:1:1: error: expected '.version'"));
  EXPECT_TRUE(contains(load(".version 8.0 .target gfx942").message,
                       "1:22: error: unknown target 'gfx942'"));
  EXPECT_TRUE(contains(Rig().fail(Status::Refused, "mov.u32 %r0, " + std::string(100000, '(')),
                       "nested too deeply"));
}

TEST(Loader, DamagedTextLoadsOrIsRefusedWithAPlace) {
  Rig rig{.module =
              R"(.file 1 "a.py" .const .u16 c[][2] = {{1, 2}, {3}}; .global .u64 g = generic(c);
                       .func (.param .b32 r) f(.param .align 8 .b8 a[16]) { ret; })"};
  const std::string text = rig.wrap(R"(
    .loc 1 2 3
    top: @!%p0 ld.global.v2.b32 {%r0, _}, [%in + -8]; shfl.sync.up.b32 %r1|%p1, %r0, 1, 0, -1;
    { .param .b8 a[16]; .param .b32 r; call (r), f, (a); } mov.b64 {%r0, %r1}, 0d3FF0000000000000;
    mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r0, %r1}, {%r2, %r3}, {%r4}, {%r0, %r1};
    cp.async.ca.shared.global [%s], [%in], 4, %p0; @%p1 bra top;)");
  ASSERT_FALSE(load(text).failed());
  std::mt19937 random(1);
  for (int i = 0; i < 5000; ++i) {
    std::string damaged = text;
    damaged.replace(random() % text.size(), random() % 6, text, random() % text.size(),
                    random() % 6);
    Status status = load(damaged);
    ASSERT_TRUE(!status.failed() ||
                (status.code == Status::Refused && status.message.starts_with("test.ptx:")))
        << status.message << damaged;
  }
}

TEST(Loader, DescribesKernels) {
  std::string target;
  std::vector<EntryPoint> entries;
  Status status = describePtx({"", "test.ptx",
                               ".version 8.0 .target sm_86 .func f() {}\n"
                               ".entry k(.param .u64 .ptr .global .align 16 a,\n"
                               ".param .align 4 .b8 b[12]) .reqntid 32, 2 {}",
                               ""},
                              target, entries);
  ASSERT_FALSE(status.failed()) << status.message;
  EXPECT_EQ(target, "sm_86");
  ASSERT_EQ(entries.size(), 1U);
  EXPECT_EQ(entries[0].name, "k");
  EXPECT_EQ(entries[0].requiredBlock, (std::array<uint32_t, 3>{32, 2, 1}));
  ASSERT_EQ(entries[0].parameters.size(), 2U);
  EXPECT_EQ(entries[0].parameters[0].type, "u64");
  EXPECT_EQ(entries[0].parameters[1].bytes, 12U);
  EXPECT_EQ(entries[0].parameters[1].line, 3U);
}

} // namespace
} // namespace heddle::sim::test
