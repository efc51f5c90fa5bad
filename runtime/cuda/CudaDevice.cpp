#include "runtime/cuda/CudaDevice.h"

#include "runtime/cuda/Driver.h"
#include "runtime/gpu/Gpu.h"

#include <bit>
#include <charconv>
#include <dlpack/dlpack.h>
#include <optional>

namespace heddle::runtime {
namespace cuda {
namespace {

constexpr Result invalidValue = 1;

/// "sm_90a" is capability 90, with features that no other chip has.
struct Architecture {
  int capability = 0;
  bool specific = false;
};

std::optional<Architecture> parseArchitecture(std::string_view target) {
  if (!target.starts_with("sm_"))
    return std::nullopt;
  Architecture architecture;
  auto [rest, error] = std::from_chars(target.begin() + 3, target.end(), architecture.capability);
  if (error != std::errc())
    return std::nullopt;
  architecture.specific = rest != target.end();
  return architecture;
}

struct Place {
  using KernelNode = cuda::KernelNode;
  static const Driver &api() { return driver(); }

  template <typename Body>
  Status within(Body body) const {
    Context current = nullptr;
    HEDDLE_PROPAGATE(driver().contextGetCurrent(&current));
    if (current == context)
      return body();
    HEDDLE_PROPAGATE(driver().contextPush(context));
    Status status = body();
    Status popped = driver().contextPop(&current);
    return status.failed() ? status : popped;
  }

  Status prepare(Kernel &kernel) const {
    const auto &ask = driver().functionGetAttribute;
    // At first, what 48 KB leaves beside the static shared memory.
    HEDDLE_PROPAGATE(
        ask(&kernel.allowedSharedBytes, FunctionAttribute::MaxDynamicSharedBytes, kernel.handle));
    // Not every GPU can launch more than eight blocks together, so a kernel must ask.
    constexpr int portableBlocks = 8;
    int blocks = 0;
    if (hasClusters)
      HEDDLE_PROPAGATE(ask(&blocks, FunctionAttribute::ClusterWidth, kernel.handle));
    if (blocks <= portableBlocks)
      return {};
    return driver().functionSetAttribute(kernel.handle, FunctionAttribute::AllowsLargeClusters, 1);
  }

  /// Opts the kernel into the launch's shared memory.
  static Status admit(Kernel &kernel, const std::string &name, const Launch &launch) {
    if (launch.dynamicSharedBytes <= static_cast<uint32_t>(kernel.allowedSharedBytes))
      return {};
    int bytes = static_cast<int>(launch.dynamicSharedBytes);
    Status status = driver().functionSetAttribute(kernel.handle,
                                                  FunctionAttribute::MaxDynamicSharedBytes, bytes);
    if (status.failed())
      return {status.code, "error: this GPU does not give '" + name + "' " +
                               std::to_string(launch.dynamicSharedBytes) +
                               " bytes of shared memory\n" + status.message};
    kernel.allowedSharedBytes = bytes;
    return {};
  }

  /// If the context cannot be entered it is gone, and the handle with it.
  template <typename Handle>
  void destroy(const Entry<Handle> &entry, Handle handle) const {
    (void)within([&] {
      reportCleanUp(entry.address(handle), entry.symbol);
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
      reportCleanUp(driver().poolDestroy.address(pool), driver().poolDestroy.symbol);
    const auto &release = driver().primaryContextRelease;
    if (ownsContext)
      reportCleanUp(release.address(handle), release.symbol);
  }

  Status open(int ordinal) {
    number = ordinal;
    hasGraphs = driver().hasGraphs;
    HEDDLE_PROPAGATE(driver().getVersion(&driverVersion));
    HEDDLE_PROPAGATE(driver().deviceGet(&handle, ordinal));
    std::array<char, 256> text = {};
    HEDDLE_PROPAGATE(driver().deviceGetName(text.data(), text.size() - 1, handle));
    productName = text.data();
    int major = 0, minor = 0;
    HEDDLE_PROPAGATE(driver().deviceGetAttribute(&major, DeviceAttribute::CapabilityMajor, handle));
    HEDDLE_PROPAGATE(driver().deviceGetAttribute(&minor, DeviceAttribute::CapabilityMinor, handle));
    capability = major * 10 + minor;
    place.hasClusters = capability >= 90;
    HEDDLE_PROPAGATE(driver().deviceGetAttribute(&numMultiprocessors,
                                                 DeviceAttribute::MultiprocessorCount, handle));
    int hasPools = 0;
    HEDDLE_PROPAGATE(
        driver().deviceGetAttribute(&hasPools, DeviceAttribute::MemoryPoolsSupported, handle));
    // If the driver does not know this limit, a launch that passes it is still refused.
    const auto &ask = driver().deviceGetAttribute;
    if (Result result = ask.address(&sharedLimit, DeviceAttribute::MaxSharedBytesByOptIn, handle);
        result != invalidValue)
      HEDDLE_PROPAGATE(check(result, ask.symbol));

    int owner = 0;
    HEDDLE_PROPAGATE(driver().contextGetCurrent(&place.context));
    if (place.context)
      HEDDLE_PROPAGATE(driver().contextGetDevice(&owner));
    if (!place.context || owner != handle) {
      HEDDLE_PROPAGATE(driver().primaryContextRetain(&place.context, handle));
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
    std::optional<Architecture> wanted = parseArchitecture(target);
    return wanted &&
           (wanted->specific ? wanted->capability == capability : wanted->capability <= capability);
  }

  Status load(const CodeImage &image, std::unique_ptr<Module> &module) override {
    // A cubin runs only within its major version. Newer chips compile the PTX.
    std::optional<Architecture> wanted = parseArchitecture(image.target);
    bool useBinary = !image.binary.empty() && wanted && wanted->capability / 10 == capability / 10;
    if (!useBinary)
      return load(image.name, image.text, module);
    // A driver may also be older than the ptxas that made the cubin.
    Status binary = load(image.name, image.binary, module);
    if (binary.code != Status::Refused || image.text.empty())
      return binary;
    Status text = load(image.name, image.text, module);
    return text.failed() ? Status{text.code, binary.message + text.message} : text;
  }

  Status encodeTensorMap(const TensorView &view, TensorMap &map) override {
    if (capability < 90 || !driver().encodeTensorMap.address)
      return Device::encodeTensorMap(view, map);
    // Elements are only moved, so their size is all that matters.
    auto type =
        view.padsFp4 ? TensorMapType::PaddedFp4 : static_cast<TensorMapType>(view.elementBytes / 2);
    int swizzle = std::bit_width(view.swizzleBytes / 32);
    constexpr std::array<uint32_t, TensorView::maxRank> steps = {1, 1, 1, 1, 1};
    HEDDLE_PROPAGATE(place.within([&] {
      return driver().encodeTensorMap(&map, type, view.rank, view.address, view.extents.data(),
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
      return driver().moduleLoad(&loaded, code.c_str(), options.size(), options.data(),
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
  HEDDLE_PROPAGATE(cuda::loadDriver());
  auto gpu = std::make_unique<cuda::CudaGpu>();
  HEDDLE_PROPAGATE(gpu->open(ordinal));
  device = std::move(gpu);
  return {};
}

} // namespace heddle::runtime
