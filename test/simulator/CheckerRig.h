// For kernels that are right as they stand, and each of whose numbered pieces, `<0 ... >`, is
// needed.
#pragma once

#include "Rig.h"

namespace heddle::sim::test {

/// Drops the marks, and with them the piece with that number.
inline std::string without(std::string_view body, int dropped) {
  std::string text;
  bool skips = false;
  for (size_t i = 0; i < body.size(); ++i) {
    if (body[i] == '<')
      skips = body[++i] - '0' == dropped;
    else if (body[i] == '>')
      skips = false;
    else if (!skips)
      text += body[i];
  }
  return text;
}

class Checker : public testing::Test {
protected:
  void SetUp() override {
    rig.options.check = true;
    rig.threads = 64;
    rig.in = Words(1024);
  }

  void expectClean(std::string_view body) {
    Rig copy = rig;
    copy.run(concat(prologue, body));
    for (const Warning &warning : copy.warnings)
      ADD_FAILURE() << warning.message;
  }

  void expectError(std::string_view body, std::string_view kind) {
    EXPECT_TRUE(
        contains(Rig(rig).fail(Status::Fault, concat(prologue, body)), concat("error: ", kind)))
        << body;
  }

  void expectWarning(std::string_view body, std::string_view name) {
    Rig copy = rig;
    copy.run(concat(prologue, body));
    ASSERT_EQ(copy.warnings.size(), 1U);
    EXPECT_EQ(copy.warnings[0].name, name);
    EXPECT_TRUE(contains(copy.warnings[0].message, ": warning: "));
  }

  /// `kinds` has the error to expect without each piece.
  void expectNeeded(std::string_view body, const std::vector<std::string_view> &kinds) {
    expectClean(without(body, -1));
    for (size_t piece = 0; piece < kinds.size(); ++piece)
      expectError(without(body, piece), kinds[piece]);
  }

  /// Gives %p7 to thread 0, and in %r9 and %r8 a shared word of its own and one of another warp's.
  static constexpr std::string_view prologue =
      "setp.eq.u32 %p7, %t, 0; mad.lo.u32 %r9, %t, 4, %s; xor.b32 %r8, %r9, 128; mov.u32 %r0, 0;";
  Rig rig;
};

/// A TMA copy needs more alignment than a vector promises.
constexpr std::string_view alignedInput = "add.u64 %rd1, %in, 15; and.b64 %rd1, %rd1, -16;";

inline std::string awaitPhase(int parity, int offset = 1024) {
  return concat("{ again: mbarrier.try_wait.parity.shared.b64 %p0, [%s+", offset, "], ", parity,
                "; @!%p0 bra again; }");
}

} // namespace heddle::sim::test
