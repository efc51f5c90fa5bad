// An AMD GPU, through HIP 6 or later.
#include "runtime/gpu/Gpu.h"
#include "runtime/gpu/Open.h"
#include "runtime/hip/Library.h"

#include <dlpack/dlpack.h>

namespace heddle::runtime {
namespace hip {
namespace {

/// Null until `loadLibrary` has found it.
const Library *library = nullptr;

/// A kernel's fault is a `Fault`, whichever call reports it.
Status explain(const SharedLibrary &hip, Result result, const char *function) {
  // HIP keeps the error for whoever asks next, and PyTorch would take it for one of its own.
  library->takeLastError.address();
  auto describe = reinterpret_cast<const char *(*)(Result)>(dlsym(hip.handle, "hipGetErrorString"));
  // A bad address, a timeout, an assertion, and any other exception on the device.
  bool isKernelFault = result == 700 || result == 702 || result == 710 || result == 719;
  return {isKernelFault ? Status::Fault : Status::Refused,
          errorAt({}, function, " failed: ", describe(result), " (code ", result, ")")};
}

Status loadLibrary() {
  // PyTorch brings a HIP of its own, whose memory and streams another copy would not know. So one
  // that is loaded already comes first.
  void *handle = nullptr;
  for (int mode : {RTLD_NOLOAD, 0})
    for (const char *name :
         {"libamdhip64.so.7", "libamdhip64.so.6", "/opt/rocm/lib/libamdhip64.so", "libamdhip64.so"})
      handle = handle ? handle : dlopen(name, RTLD_NOW | RTLD_LOCAL | mode);
  if (!handle)
    return refusal({}, "there is no HIP runtime: ", dlerror());
  static const Library found{{{handle, explain, /*isHip=*/true}}};
  library = &found;
  if (found.missing)
    return refusal({}, "the HIP runtime is too old: it lacks ", found.missing);
  return found.init(0);
}

struct Place {
  using KernelNode = hip::KernelNode;
  static const Library &api() { return *library; }

  template <typename Body>
  Status within(Body body) const {
    int current = 0;
    HEDDLE_PROPAGATE(library->getDevice(&current));
    if (current == ordinal)
      return body();
    HEDDLE_PROPAGATE(library->setDevice(ordinal));
    Status status = body();
    Status restored = library->setDevice(current);
    return status.failed() ? status : restored;
  }

  static Status prepare(Kernel &) { return {}; }

  /// HIP counts a grid in threads, in 32 bits.
  static Status admit(Kernel &, const std::string &name, const Launch &launch) {
    for (size_t axis = 0; axis < launch.grid.size(); ++axis)
      if (uint64_t{launch.grid[axis]} * launch.block[axis] > UINT32_MAX)
        return refusal({}, "cannot launch '", name,
                       "': HIP allows fewer than 2^32 threads along each axis");
    return {};
  }

  /// HIP does not promise to wait for the handle's launches. A failure here means that it has shut
  /// down or that a kernel has faulted, and there is nobody left to tell.
  template <typename Handle>
  void destroy(const Entry<Handle> &entry, Handle handle) const {
    (void)within([&] {
      (void)library->deviceSynchronize();
      return entry(handle);
    });
  }

  int ordinal = 0;
};

class HipGpu final : public Gpu<Place> {
public:
  ~HipGpu() override {
    if (pool)
      (void)call(library->poolDestroy, pool);
  }

  Status open(int ordinal) {
    Properties properties = {};
    HEDDLE_PROPAGATE(library->getProperties(&properties, ordinal));
    number = place.ordinal = ordinal;
    productName = properties.name.data();
    numMultiprocessors = properties.multiprocessors;
    std::string_view withFeatures = properties.architecture.data();
    chip = withFeatures.substr(0, withFeatures.find(':'));
    return properties.hasPools ? makePool(ordinal) : Status();
  }

  std::string architecture() const override { return chip; }
  int32_t dlpackType() const override { return kDLROCM; }

  /// Code for one AMD chip runs on no other.
  bool canRun(std::string_view target) const override { return target == chip; }

  Status load(const CodeImage &image, std::unique_ptr<Module> &module) override {
    if (image.binary.empty())
      return refusal(concat(image.name, ":1:1"),
                     "HIP needs a code object, and this is only LLVM IR; the simulator runs it");
    std::vector<char> code(image.binary.begin(), image.binary.end());
    ModuleHandle handle = nullptr;
    HEDDLE_PROPAGATE(call(library->moduleLoad, &handle, code.data()));
    module = std::make_unique<GpuModule<Place>>(place, handle, std::move(code));
    return {};
  }

private:
  std::string chip;
};

} // namespace
} // namespace hip

Status openHipDevice(int ordinal, std::unique_ptr<Device> &device) {
  static const Status loaded = hip::loadLibrary();
  HEDDLE_PROPAGATE(loaded);
  auto gpu = std::make_unique<hip::HipGpu>();
  HEDDLE_PROPAGATE(gpu->open(ordinal));
  device = std::move(gpu);
  return {};
}

} // namespace heddle::runtime
