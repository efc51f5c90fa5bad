#include "runtime/hip/Library.h"

#include <algorithm>
#include <dlfcn.h>

namespace heddle::runtime::hip {
namespace {

void *handle = nullptr;
const char *missingSymbol = nullptr;

/// A bad address, a timeout, an assertion, and any other exception on the device.
bool isKernelFault(Result result) {
  constexpr std::array faults = {700, 702, 710, 719};
  return std::ranges::count(faults, result) != 0;
}

Status load() {
  // PyTorch brings a HIP of its own, whose memory and streams another copy would not know. So one
  // that is loaded already comes first.
  for (int mode : {RTLD_NOLOAD, 0})
    for (const char *name :
         {"libamdhip64.so.7", "libamdhip64.so.6", "/opt/rocm/lib/libamdhip64.so", "libamdhip64.so"})
      handle = handle ? handle : dlopen(name, RTLD_NOW | RTLD_LOCAL | mode);
  if (!handle)
    return {Status::Refused, std::string("error: there is no HIP runtime: ") + dlerror() + "\n"};
  const Library &entries = library();
  if (missingSymbol)
    return {Status::Refused,
            std::string("error: the HIP runtime is too old: it lacks ") + missingSymbol + "\n"};
  return entries.init(0);
}

} // namespace

void *findSymbol(const char *symbol) {
  void *address = dlsym(handle, symbol);
  missingSymbol = address ? missingSymbol : symbol;
  return address;
}

Status check(Result result, const char *function) {
  if (result == 0)
    return {};
  // HIP keeps the error for whoever asks next, and PyTorch would take it for one of its own.
  library().takeLastError.address();
  auto describe = reinterpret_cast<const char *(*)(Result)>(dlsym(handle, "hipGetErrorString"));
  return {isKernelFault(result) ? Status::Fault : Status::Refused,
          std::string("error: ") + function + " failed: " + describe(result) + " (code " +
              std::to_string(result) + ")\n"};
}

Status loadLibrary() {
  static const Status status = load();
  return status;
}

const Library &library() {
  static const Library entries;
  return entries;
}

} // namespace heddle::runtime::hip
