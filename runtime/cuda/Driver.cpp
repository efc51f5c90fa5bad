#include "runtime/cuda/Driver.h"

#include <algorithm>
#include <cstdio>
#include <dlfcn.h>

namespace heddle::runtime::cuda {
namespace {

Driver entries;

constexpr Result notInitialized = 3, deinitialized = 4;

/// A bad address, a timeout, an assertion, a stack error, a bad instruction, a misaligned address,
/// a wrong address space, a bad program counter, and any other exception on the device.
bool isKernelFault(Result result) {
  constexpr std::array faults = {700, 702, 710, 714, 715, 716, 717, 718, 719};
  return std::ranges::count(faults, result) != 0;
}

template <typename... Parameters>
Status resolve(void *library, Entry<Parameters...> &entry) {
  entry.address = reinterpret_cast<decltype(entry.address)>(dlsym(library, entry.symbol));
  if (!entry.address)
    return {Status::Refused,
            std::string("error: the CUDA driver is too old: it lacks ") + entry.symbol + "\n"};
  return {};
}

template <typename... Entries>
Status resolveAll(void *library, Entries &...each) {
  Status status;
  (void)((status = resolve(library, each)).failed() || ...);
  return status;
}

Status load() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return {Status::Refused, std::string("error: there is no CUDA driver: ") + dlerror() + "\n"};
  Driver &d = entries;
  HEDDLE_PROPAGATE(resolveAll(
      library, d.init, d.getErrorName, d.getErrorString, d.deviceGet, d.deviceGetName,
      d.deviceGetAttribute, d.primaryContextRetain, d.primaryContextRelease, d.contextGetCurrent,
      d.contextGetDevice, d.contextPush, d.contextPop, d.moduleLoad, d.moduleUnload,
      d.moduleGetFunction, d.functionGetAttribute, d.functionSetAttribute, d.launchKernel,
      d.launchCooperative, d.allocate, d.free, d.pointerGetAttribute, d.copyIn, d.copyOut,
      d.streamSynchronize, d.getVersion, d.poolCreate, d.poolSetAttribute, d.poolDestroy,
      d.allocateOn, d.freeOn, d.copyWithin, d.fill));
  // Drivers before CUDA 12 lack it, and have no GPU that could use it.
  (void)resolve(library, d.encodeTensorMap);
  d.hasGraphs =
      !resolveAll(library, d.streamIsCapturing, d.graphCreate, d.graphAdd, d.graphInstantiate,
                  d.graphUpdate, d.graphLaunch, d.executableDestroy, d.graphDestroy)
           .failed();
  return d.init(0);
}

} // namespace

Status check(Result result, const char *function) {
  if (result == 0)
    return {};
  const char *name = nullptr, *description = nullptr;
  bool known = entries.getErrorName.address(result, &name) == 0 &&
               entries.getErrorString.address(result, &description) == 0;
  return {isKernelFault(result) ? Status::Fault : Status::Refused,
          std::string("error: ") + function + " failed: " +
              (known ? std::string(description) + " (" + name + ")"
                     : "code " + std::to_string(result)) +
              "\n"};
}

Status loadDriver() {
  static const Status status = load();
  return status;
}

const Driver &driver() { return entries; }

void reportCleanUp(Result result, const char *function) {
  if (result != 0 && result != notInitialized && result != deinitialized && !isKernelFault(result))
    std::fprintf(stderr, "heddle: %s", check(result, function).message.c_str());
}

} // namespace heddle::runtime::cuda
