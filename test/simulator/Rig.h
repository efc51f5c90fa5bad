// Runs a few lines of PTX as a kernel.
#pragma once

#include "probes/Probes.h"
#include "simulator/Error.h"
#include "simulator/Simulator.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <functional>

namespace heddle::sim::test {

using runtime::Status;
using Words = std::vector<uint32_t>;

/// The body is given these registers:
///
///   %in, %out   the two arrays
///   %t, %b      tid.x and ctaid.x
///   %mine       the address of this thread's word of `out`, counting over the grid
///   %r0...      `%r<64>`, `%rd<16>`, `%h<8>` and `%p<8>`; the thread's word gets %r0 at the end
///   smem        dynamic shared memory, with its address in %s
///
/// Unless `module` has line breaks, it starts on line 3 of "test.ptx".
struct Rig {
  std::string target = "sm_90a";
  /// Declarations before the kernel.
  std::string module;
  /// After the kernel's parameters.
  std::string attributes;
  uint32_t blocks = 1;
  uint32_t threads = 32;
  uint32_t sharedBytes = 4096;
  Words in;
  /// Gets a zero for each thread unless it is filled beforehand.
  Words out;
  /// Passed by value, as the parameter `map`.
  std::optional<runtime::TensorView> view;
  Options options;
  /// Makes the launch, if it is not to be a plain one.
  std::function<Status(const probes::Request &)> probe;
  Counters counters;
  std::vector<Warning> warnings;
  Profile profile;

  std::string wrap(std::string_view body) const;
  Status launch(std::string_view body);
  /// Expects success, and returns `out`.
  Words run(std::string_view body);
  /// Expects that code, and returns the message.
  std::string fail(Status::Code code, std::string_view body);
};

/// `make(0)`, `make(1)` and so on.
Words tabulate(uint32_t count, const std::function<uint32_t(uint32_t)> &make);

testing::AssertionResult contains(const std::string &text, std::string_view part);

} // namespace heddle::sim::test
