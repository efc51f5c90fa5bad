#include "Rig.h"

namespace heddle::sim::test {

std::string Rig::wrap(std::string_view body) const {
  return concat(
      ".version 8.8 .target ", target, " .address_size 64 .extern .shared .align 1024 .b8 smem[]; ",
      module, "\n.visible .entry k(.param .u64 in, .param .u64 out",
      view ? ", .param .align 64 .b8 map[128]) " : ") ", attributes,
      " { .reg .b64 %in, %out, %mine, %rd<16>; .reg .b32 %t, %b, %s, %n, %r<64>;"
      " .reg .b16 %h<8>; .reg .pred %p<8>; ld.param.u64 %in, [in]; ld.param.u64 %out, [out];"
      " mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mov.u32 %s, smem;"
      " mad.lo.u32 %n, %b, ",
      threads, ", %t; mad.wide.u32 %mine, %n, 4, %out;\n", body,
      "\nst.global.b32 [%mine], %r0; }\n");
}

Status Rig::launch(std::string_view body) {
  if (out.empty())
    out.resize(size_t{blocks} * threads);
  std::unique_ptr<Simulator> simulator = createSimulator();
  simulator->setOptions(options);
  std::unique_ptr<runtime::Module> loaded;
  std::string text = wrap(body);
  runtime::CodeImage image{target, "test.ptx", text, ""};
  HEDDLE_PROPAGATE(simulator->load(image, loaded));
  std::array<runtime::Region, 2> regions = {
      {{reinterpret_cast<uintptr_t>(in.data()), 4 * in.size(), "in"},
       {reinterpret_cast<uintptr_t>(out.data()), 4 * out.size(), "out"}}};
  std::vector<std::span<const std::byte>> arguments = {
      std::as_bytes(std::span(&regions[0].address, 1)),
      std::as_bytes(std::span(&regions[1].address, 1))};
  runtime::TensorMap map;
  if (view) {
    HEDDLE_PROPAGATE(simulator->encodeTensorMap(*view, map));
    arguments.emplace_back(map.bytes);
  }
  runtime::Launch launch{{blocks, 1, 1}, {threads, 1, 1}, sharedBytes, arguments, regions};
  Status status = probe ? probe({*simulator, image, "k", launch}) : loaded->launch("k", launch);
  profile = simulator->takeProfile();
  counters = simulator->counters();
  warnings = simulator->takeWarnings();
  return status;
}

Words Rig::run(std::string_view body) {
  Status status = launch(body);
  EXPECT_FALSE(status.failed()) << status.message;
  return out;
}

std::string Rig::fail(Status::Code code, std::string_view body) {
  Status status = launch(body);
  EXPECT_EQ(status.code, code) << body << "\n" << status.message;
  return status.message;
}

Words tabulate(uint32_t count, const std::function<uint32_t(uint32_t)> &make) {
  Words words(count);
  for (uint32_t i = 0; i < count; ++i)
    words[i] = make(i);
  return words;
}

testing::AssertionResult contains(const std::string &text, std::string_view part) {
  if (text.find(part) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "'" << part << "' is not in:\n" << text;
}

} // namespace heddle::sim::test
