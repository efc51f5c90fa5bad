// Any bytes are refused, or give an array that survives being saved and read again.
#include "host/Failure.h"
#include "tools/heddle/Array.h"

using namespace heddle;

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's hook.
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  cli::Array array;
  try {
    array = cli::fromNpy({data, size}, "input.npy", {});
  } catch (const host::Failure &) {
    return 0;
  }
  cli::Array again = cli::fromNpy(toNpy(array), "saved.npy", {});
  if (again.dtype() != array.dtype() || again.shape != array.shape || again.data != array.data)
    std::abort();
  return 0;
}
