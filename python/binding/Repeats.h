// A model launches each kernel with the same few argument lists, over and over. A kernel's plan
// depends on nothing else, so what it worked out for one of those can go straight to the driver.
#pragma once

#include "runtime/Call.h"

namespace heddle::python {

/// Watches one call, and can then make its launch again.
class Repeat : public runtime::Observer {
public:
  /// Whether the function's plan only computes, checks and launches.
  static bool suits(const runtime::Function &function);
  /// A hash of the call, below `numPlaces`.
  static uint8_t placeOf(const runtime::Call &call);
  static constexpr size_t numPlaces = 256;

  /// Forgets the last launch.
  void watch(runtime::Call &call);
  bool matches(const runtime::Call &call) const;
  runtime::Status again(void *stream) const;

  /// The step of the plan that made the launch.
  const runtime::step::LaunchKernel *step = nullptr;

private:
  runtime::Status launch(const runtime::CodeImage &image, runtime::Module &module,
                         std::string_view kernel, const runtime::Launch &launch) override;

  std::vector<runtime::Argument> given;
  std::array<uint32_t, 3> grid = {}, block = {};
  uint32_t sharedBytes = 0;

  int launches = 0;
  runtime::Module *module = nullptr;
  std::string_view kernel;
  runtime::Launch made;
  std::vector<runtime::Region> regions;
  std::vector<uint64_t> words;
  std::vector<std::span<const std::byte>> operands;
};

} // namespace heddle::python
