// An NVIDIA GPU, through its driver.
#include "runtime/cuda/Driver.h"
#include "runtime/gpu/Gpu.h"
#include "runtime/gpu/Open.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstdio>
#include <dlpack/dlpack.h>

namespace heddle::runtime {
namespace cuda {
namespace {

constexpr Result invalidValue = 1, notInitialized = 3, deinitialized = 4;

/// Null until `loadDriver` has found it.
const Driver *driver = nullptr;

/// A bad address, a timeout, an assertion, a stack error, a bad instruction, a misaligned address,
/// a wrong address space, a bad program counter, and any other exception on the device.
bool isKernelFault(Result result) {
  constexpr std::array faults = {700, 702, 710, 714, 715, 716, 717, 718, 719};
  return std::ranges::count(faults, result) != 0;
}

/// A kernel's fault is a `Fault`, whichever call reports it.
Status explain(const SharedLibrary &, Result result, const char *function) {
  const char *name = nullptr, *description = nullptr;
  bool known = driver->getErrorName.address(result, &name) == 0 &&
               driver->getErrorString.address(result, &description) == 0;
  std::string reason = known ? concat(description, " (", name, ")") : concat("code ", result);
  return {isKernelFault(result) ? Status::Fault : Status::Refused,
          errorAt({}, function, " failed: ", reason)};
}

Status loadDriver() {
  void *handle = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    return refusal({}, "there is no CUDA driver: ", dlerror());
  static const Driver found{{{handle, explain}}};
  driver = &found;
  if (found.missing)
    return refusal({}, "the CUDA driver is too old: it lacks ", found.missing);
  return found.init(0);
}

/// For destructors, which have no caller to tell: prints a failure, unless it only repeats that the
/// driver has shut down or that a kernel has faulted.
template <typename Handle>
void cleanUp(const Entry<Handle> &entry, Handle handle) {
  Result result = entry.address(handle);
  if (result != 0 && result != notInitialized && result != deinitialized && !isKernelFault(result))
    std::fprintf(stderr, "heddle: %s", explain(*driver, result, entry.symbol).message.c_str());
}

/// "sm_90a" is capability 90, with features that no other chip has. A target that is not NVIDIA's
/// has capability 0.
struct Architecture {
  explicit Architecture(std::string_view target) {
    if (!target.starts_with("sm_"))
      return;
    const char *suffix = std::from_chars(target.begin() + 3, target.end(), capability).ptr;
    specific = suffix != target.end();
  }

  int capability = 0;
  bool specific = false;
};

struct Place {
  using KernelNode = cuda::KernelNode;
  static const Driver &api() { return *driver; }

  template <typename Body>
  Status within(Body body) const {
    Context current = nullptr;
    HEDDLE_PROPAGATE(driver->contextGetCurrent(&current));
    if (current == context)
      return body();
    HEDDLE_PROPAGATE(driver->contextPush(context));
    Status status = body();
    Status popped = driver->contextPop(&current);
    return status.failed() ? status : popped;
  }

  Status prepare(Kernel &kernel) const {
    const auto &ask = driver->functionGetAttribute;
    // The default is 48 KB less the kernel's static shared memory.
    HEDDLE_PROPAGATE(
        ask(&kernel.allowedSharedBytes, FunctionAttribute::MaxDynamicSharedBytes, kernel.handle));
    // Clusters of more than eight blocks are not portable, so a kernel must opt in.
    constexpr int portableBlocks = 8;
    int blocks = 0;
    if (hasClusters)
      HEDDLE_PROPAGATE(ask(&blocks, FunctionAttribute::ClusterWidth, kernel.handle));
    if (blocks <= portableBlocks)
      return {};
    return driver->functionSetAttribute(kernel.handle, FunctionAttribute::AllowsLargeClusters, 1);
  }

  /// Opts the kernel into the launch's shared memory.
  static Status admit(Kernel &kernel, const std::string &name, const Launch &launch) {
    if (launch.dynamicSharedBytes <= static_cast<uint32_t>(kernel.allowedSharedBytes))
      return {};
    int bytes = static_cast<int>(launch.dynamicSharedBytes);
    Status status = driver->functionSetAttribute(kernel.handle,
                                                 FunctionAttribute::MaxDynamicSharedBytes, bytes);
    if (status.failed())
      return {status.code, errorAt({}, "this GPU does not give '", name, "' ",
                                   launch.dynamicSharedBytes, " bytes of shared memory") +
                               status.message};
    kernel.allowedSharedBytes = bytes;
    return {};
  }

  /// If the context cannot be entered it is gone, and the handle with it.
  template <typename Handle>
  void destroy(const Entry<Handle> &entry, Handle handle) const {
    (void)within([&] {
      cleanUp(entry, handle);
      return Status();
    });
  }

  Context context = nullptr;
  bool hasClusters = false;
};

class CudaGpu final : public Gpu<Place> {
public:
  ~CudaGpu() override {
    if (pool)
      cleanUp(driver->poolDestroy, pool);
    if (ownsContext)
      cleanUp(driver->primaryContextRelease, handle);
  }

  Status open(int ordinal) {
    number = ordinal;
    HEDDLE_PROPAGATE(driver->getVersion(&driverVersion));
    HEDDLE_PROPAGATE(driver->deviceGet(&handle, ordinal));
    std::array<char, 256> text = {};
    HEDDLE_PROPAGATE(driver->deviceGetName(text.data(), text.size() - 1, handle));
    productName = text.data();
    const auto &ask = driver->deviceGetAttribute;
    int major = 0, minor = 0, hasPools = 0;
    HEDDLE_PROPAGATE(ask(&major, DeviceAttribute::CapabilityMajor, handle));
    HEDDLE_PROPAGATE(ask(&minor, DeviceAttribute::CapabilityMinor, handle));
    capability = major * 10 + minor;
    place.hasClusters = capability >= 90;
    HEDDLE_PROPAGATE(ask(&numMultiprocessors, DeviceAttribute::MultiprocessorCount, handle));
    HEDDLE_PROPAGATE(ask(&hasPools, DeviceAttribute::MemoryPoolsSupported, handle));
    // If the driver does not know this limit, a launch that passes it is still refused.
    if (Result result = ask.address(&sharedLimit, DeviceAttribute::MaxSharedBytesByOptIn, handle);
        result != 0 && result != invalidValue)
      return explain(*driver, result, ask.symbol);

    int owner = 0;
    HEDDLE_PROPAGATE(driver->contextGetCurrent(&place.context));
    if (place.context)
      HEDDLE_PROPAGATE(driver->contextGetDevice(&owner));
    if (!place.context || owner != handle) {
      HEDDLE_PROPAGATE(driver->primaryContextRetain(&place.context, handle));
      ownsContext = true;
    }
    return hasPools ? makePool(handle) : Status();
  }

  std::string architecture() const override { return "sm_" + std::to_string(capability); }
  uint64_t sharedBytes() const override {
    return sharedLimit > 0 ? sharedLimit : Device::sharedBytes();
  }
  int32_t dlpackType() const override { return kDLCUDA; }

  bool canRun(std::string_view target) const override {
    auto [wanted, specific] = Architecture(target);
    return wanted != 0 && (specific ? wanted == capability : wanted <= capability);
  }

  Status load(const CodeImage &image, std::unique_ptr<Module> &module) override {
    // A cubin runs only within its major version. Newer chips compile the PTX.
    if (image.binary.empty() || Architecture(image.target).capability / 10 != capability / 10)
      return load(image.name, image.text, module);
    // A driver may also be older than the ptxas that made the cubin.
    Status binary = load(image.name, image.binary, module);
    if (binary.code != Status::Refused || image.text.empty())
      return binary;
    Status text = load(image.name, image.text, module);
    return text.failed() ? Status{text.code, binary.message + text.message} : text;
  }

  Status encodeTensorMap(const TensorView &view, TensorMap &map) override {
    if (capability < 90 || !driver->encodeTensorMap.address)
      return Device::encodeTensorMap(view, map);
    // Elements are only moved, so their size is all that matters.
    auto type =
        view.padsFp4 ? TensorMapType::PaddedFp4 : static_cast<TensorMapType>(view.elementBytes / 2);
    int swizzle = std::bit_width(view.swizzleBytes / 32);
    constexpr std::array<uint32_t, TensorView::maxRank> steps = {1, 1, 1, 1, 1};
    HEDDLE_PROPAGATE(place.within([&] {
      return driver->encodeTensorMap(&map, type, view.rank, view.address, view.extents.data(),
                                     &view.strides[1], view.box.data(), steps.data(), 0, swizzle,
                                     TensorMapPromotion::L2By128, 0);
    }));
    // The driver sets a bit that is wrong for an array of less than 128 KB: up to CUDA 13.1 always,
    // and later by the view's span. A view wider than any memory may stand for such an array.
    double span = (view.padsFp4 ? 0.5 : view.elementBytes) * double(view.extents[0] - 1) + 1;
    for (size_t i = 1; i < view.rank; ++i)
      span += double(view.extents[i] - 1) * double(view.strides[i]);
    if (span >= 0x1p57 || (driverVersion <= 13010 && span < 128 * 1024))
      map.bytes[10] &= ~std::byte{0x20};
    return {};
  }

private:
  Status load(std::string_view name, std::string_view bytes, std::unique_ptr<Module> &module) {
    // The copy ends PTX with a null character, and aligns a cubin.
    std::string code(bytes);

    std::string log(8192, '\0');
    std::array options = {JitOption::ErrorLog, JitOption::ErrorLogBytes};
    std::array<void *, 2> values = {log.data(), reinterpret_cast<void *>(log.size() - 1)};
    ModuleHandle loaded = nullptr;
    Status status = place.within([&] {
      return driver->moduleLoad(&loaded, code.c_str(), options.size(), options.data(),
                                values.data());
    });
    if (loaded)
      module = std::make_unique<GpuModule<Place>>(place, loaded);
    log.resize(log.find('\0'));
    if (status.failed() && !log.empty())
      status.message += std::string(name) + ": note: " + log + "\n";
    return status;
  }

  int driverVersion = 0;
  int sharedLimit = 0;
  int handle = 0;
  int capability = 0;
  bool ownsContext = false;
};

} // namespace
} // namespace cuda

Status openCudaDevice(int ordinal, std::unique_ptr<Device> &device) {
  static const Status loaded = cuda::loadDriver();
  HEDDLE_PROPAGATE(loaded);
  auto gpu = std::make_unique<cuda::CudaGpu>();
  HEDDLE_PROPAGATE(gpu->open(ordinal));
  device = std::move(gpu);
  return {};
}

} // namespace heddle::runtime
