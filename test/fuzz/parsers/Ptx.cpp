// Any bytes are refused, or load into a program. Nothing is run.
#include "simulator/ptx/Loader.h"

using namespace heddle;

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's hook.
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  runtime::Status status = sim::guarded([&] { sim::ptx::load({{}, "input.ptx", {data, size}}); });
  if (status.code == runtime::Status::Internal)
    std::abort();
  return 0;
}
