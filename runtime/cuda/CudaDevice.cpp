#include "runtime/cuda/CudaDevice.h"

#include "runtime/Graph.h"
#include "runtime/cuda/Driver.h"

#include <bit>
#include <charconv>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

namespace heddle::runtime {
namespace cuda {
namespace {

constexpr Result invalidValue = 1;

/// Runs `body` with `context` current.
template <typename Body>
Status within(Context context, Body body) {
  Context current = nullptr;
  HEDDLE_PROPAGATE(driver().contextGetCurrent(&current));
  if (current == context)
    return body();
  HEDDLE_PROPAGATE(driver().contextPush(context));
  Status status = body();
  Status popped = driver().contextPop(&current);
  return status.failed() ? status : popped;
}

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

/// A host address in a kernel would cost the process its context, so it is stopped here.
Status requireReachable(const Region &region) {
  uint64_t onDevice = 0;
  Status status =
      driver().pointerGetAttribute(&onDevice, PointerAttribute::DevicePointer, region.address);
  if (status.code == Status::Fault || (!status.failed() && onDevice == region.address))
    return status;
  return {Status::Refused, "error: " + region.name +
                               " is not in memory that this GPU can reach; is it a CPU tensor?\n" +
                               status.message};
}

class GpuModule final : public Module {
public:
  GpuModule(Context context, ModuleHandle handle, bool hasClusters)
      : context(context), handle(handle), hasClusters(hasClusters) {}

  ~GpuModule() override {
    // If the context cannot be entered it is gone, and the module with it.
    (void)within(context, [&] {
      reportCleanUp(driver().moduleUnload.address(handle), driver().moduleUnload.symbol);
      return Status();
    });
  }

  Status launch(std::string_view kernel, const Launch &launch) override {
    std::vector<void *> parameters = pointersTo(launch.arguments);
    return within(context, [&] {
      for (const Region &region : launch.regions)
        if (!region.reachable)
          HEDDLE_PROPAGATE(requireReachable(region));
      FunctionHandle function = nullptr;
      HEDDLE_PROPAGATE(prepare(kernel, launch.dynamicSharedBytes, function));
      auto start = [&](const auto &entry, auto... extras) {
        return entry(function, launch.grid[0], launch.grid[1], launch.grid[2], launch.block[0],
                     launch.block[1], launch.block[2], launch.dynamicSharedBytes, launch.stream,
                     parameters.data(), extras...);
      };
      return launch.cooperative ? start(driver().launchCooperative)
                                : start(driver().launchKernel, nullptr);
    });
  }

  Status usage(std::string_view kernel, KernelUsage &usage) override {
    return within(context, [&] {
      FunctionHandle function = nullptr;
      HEDDLE_PROPAGATE(prepare(kernel, 0, function));
      int registers = 0, localBytes = 0;
      HEDDLE_PROPAGATE(
          driver().functionGetAttribute(&registers, FunctionAttribute::Registers, function));
      HEDDLE_PROPAGATE(
          driver().functionGetAttribute(&localBytes, FunctionAttribute::LocalBytes, function));
      usage = {static_cast<uint32_t>(registers), static_cast<uint32_t>(localBytes)};
      return Status();
    });
  }

private:
  friend class GpuGraph;
  struct Kernel {
    FunctionHandle handle = nullptr;
    /// At first, what 48 KB leaves beside the static shared memory.
    int allowedSharedBytes = 0;
  };

  /// Not every GPU can launch more than eight blocks together, so a kernel must ask.
  static Status allowItsCluster(FunctionHandle function) {
    constexpr int portableBlocks = 8;
    int blocks = 0;
    HEDDLE_PROPAGATE(
        driver().functionGetAttribute(&blocks, FunctionAttribute::ClusterWidth, function));
    if (blocks <= portableBlocks)
      return {};
    return driver().functionSetAttribute(function, FunctionAttribute::AllowsLargeClusters, 1);
  }

  /// Finds a kernel, and opts it into that much shared memory.
  Status prepare(std::string_view name, uint32_t sharedBytes, FunctionHandle &function) {
    std::scoped_lock lock(mutex);
    auto found = kernels.find(name);
    if (found == kernels.end()) {
      Kernel kernel;
      std::string symbol(name);
      HEDDLE_PROPAGATE(driver().moduleGetFunction(&kernel.handle, handle, symbol.c_str()));
      HEDDLE_PROPAGATE(driver().functionGetAttribute(
          &kernel.allowedSharedBytes, FunctionAttribute::MaxDynamicSharedBytes, kernel.handle));
      if (hasClusters)
        HEDDLE_PROPAGATE(allowItsCluster(kernel.handle));
      found = kernels.emplace(symbol, kernel).first;
    }
    Kernel &kernel = found->second;
    if (sharedBytes > static_cast<uint32_t>(kernel.allowedSharedBytes)) {
      Status status = driver().functionSetAttribute(
          kernel.handle, FunctionAttribute::MaxDynamicSharedBytes, static_cast<int>(sharedBytes));
      if (status.failed())
        return {status.code, "error: this GPU does not give '" + found->first + "' " +
                                 std::to_string(sharedBytes) + " bytes of shared memory\n" +
                                 status.message};
      kernel.allowedSharedBytes = static_cast<int>(sharedBytes);
    }
    function = kernel.handle;
    return {};
  }

  Context context;
  ModuleHandle handle;
  bool hasClusters;
  std::mutex mutex;
  std::map<std::string, Kernel, std::less<>> kernels;
};

class GpuGraph final : public Graph {
public:
  GpuGraph(Context context, GraphHandle handle) : context(context), handle(handle) {}

  ~GpuGraph() override {
    (void)within(context, [&] {
      const Driver &d = driver();
      if (executable)
        reportCleanUp(d.executableDestroy.address(executable), d.executableDestroy.symbol);
      reportCleanUp(d.graphDestroy.address(handle), d.graphDestroy.symbol);
      return Status();
    });
  }

  Status set(size_t node, Module &module, std::string_view kernel, const Launch &launch) override {
    std::vector<void *> parameters = pointersTo(launch.arguments);
    KernelNode given{nullptr, launch.grid, launch.block, launch.dynamicSharedBytes,
                     parameters.data()};
    return within(context, [&] {
      HEDDLE_PROPAGATE(
          static_cast<GpuModule &>(module).prepare(kernel, given.sharedBytes, given.function));
      if (executable)
        return driver().graphUpdate(executable, nodes[node], &given);
      nodes.push_back(nullptr);
      return driver().graphAdd(&nodes[node], handle, node ? &nodes[node - 1] : nullptr,
                               node ? 1 : 0, &given);
    });
  }

  Status launch(void *stream) override {
    return within(context, [&] {
      if (!executable)
        HEDDLE_PROPAGATE(driver().graphInstantiate(&executable, handle, 0));
      return driver().graphLaunch(executable, stream);
    });
  }

private:
  Context context;
  GraphHandle handle;
  std::vector<NodeHandle> nodes;
  ExecutableHandle executable = nullptr;
};

class Gpu final : public Device, public GraphDevice {
public:
  ~Gpu() override {
    // The driver keeps the pool for as long as anything from it is in use.
    if (pool)
      reportCleanUp(driver().poolDestroy.address(pool), driver().poolDestroy.symbol);
    const auto &release = driver().primaryContextRelease;
    if (ownsContext)
      reportCleanUp(release.address(handle), release.symbol);
  }

  Status open(int ordinal) {
    number = ordinal;
    HEDDLE_PROPAGATE(driver().getVersion(&driverVersion));
    HEDDLE_PROPAGATE(driver().deviceGet(&handle, ordinal));
    std::array<char, 256> text = {};
    HEDDLE_PROPAGATE(driver().deviceGetName(text.data(), text.size() - 1, handle));
    productName = text.data();
    int major = 0, minor = 0;
    HEDDLE_PROPAGATE(driver().deviceGetAttribute(&major, DeviceAttribute::CapabilityMajor, handle));
    HEDDLE_PROPAGATE(driver().deviceGetAttribute(&minor, DeviceAttribute::CapabilityMinor, handle));
    capability = major * 10 + minor;
    HEDDLE_PROPAGATE(driver().deviceGetAttribute(&numMultiprocessors,
                                                 DeviceAttribute::MultiprocessorCount, handle));
    HEDDLE_PROPAGATE(
        driver().deviceGetAttribute(&hasPools, DeviceAttribute::MemoryPoolsSupported, handle));
    // If the driver does not know this limit, a launch that passes it is still refused.
    const auto &ask = driver().deviceGetAttribute;
    if (Result result = ask.address(&sharedLimit, DeviceAttribute::MaxSharedBytesByOptIn, handle);
        result != invalidValue)
      HEDDLE_PROPAGATE(check(result, ask.symbol));

    HEDDLE_PROPAGATE(driver().contextGetCurrent(&context));
    if (context) {
      int owner = 0;
      HEDDLE_PROPAGATE(driver().contextGetDevice(&owner));
      if (owner == handle)
        return makePool();
    }
    HEDDLE_PROPAGATE(driver().primaryContextRetain(&context, handle));
    ownsContext = true;
    return makePool();
  }

  std::string name() const override { return productName; }
  std::string architecture() const override { return "sm_" + std::to_string(capability); }
  uint64_t sharedBytes() const override {
    return sharedLimit > 0 ? sharedLimit : Device::sharedBytes();
  }
  uint32_t multiprocessors() const override { return numMultiprocessors; }
  int ordinal() const override { return number; }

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

  Status allocate(uint64_t bytes, uint64_t &address) override {
    return within(context, [&] { return driver().allocate(&address, bytes); });
  }

  Status release(uint64_t address) override {
    return within(context, [&] { return driver().free(address); });
  }

  Status allocateOn(void *stream, uint64_t bytes, uint64_t &address) override {
    if (!pool)
      return allocate(bytes, address);
    return within(context, [&] { return driver().allocateOn(&address, bytes, pool, stream); });
  }

  Status releaseOn(void *stream, uint64_t address) override {
    if (!pool)
      return release(address);
    return within(context, [&] { return driver().freeOn(address, stream); });
  }

  Status copyWithin(uint64_t to, uint64_t from, uint64_t bytes, void *stream) override {
    return within(context, [&] { return driver().copyWithin(to, from, bytes, stream); });
  }

  Status clear(uint64_t address, uint64_t bytes, void *stream) override {
    return within(context, [&] { return driver().fill(address, 0, bytes, stream); });
  }

  Status copyIn(uint64_t address, std::span<const std::byte> from, void *stream) override {
    return within(context,
                  [&] { return driver().copyIn(address, from.data(), from.size(), stream); });
  }

  Status copyOut(std::span<std::byte> to, uint64_t address, void *stream) override {
    return within(context, [&] { return driver().copyOut(to.data(), address, to.size(), stream); });
  }

  Status synchronize(void *stream) override {
    return within(context, [&] { return driver().streamSynchronize(stream); });
  }

  Status encodeTensorMap(const TensorView &view, TensorMap &map) override {
    if (capability < 90 || !driver().encodeTensorMap.address)
      return Device::encodeTensorMap(view, map);
    // Elements are only moved, so their size is all that matters.
    auto type =
        view.padsFp4 ? TensorMapType::PaddedFp4 : static_cast<TensorMapType>(view.elementBytes / 2);
    int swizzle = std::bit_width(view.swizzleBytes / 32);
    constexpr std::array<uint32_t, TensorView::maxRank> steps = {1, 1, 1, 1, 1};
    HEDDLE_PROPAGATE(within(context, [&] {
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

  bool takesGraphs(void *stream) override {
    int isCapturing = 0;
    return driver().hasGraphs &&
           !within(context, [&] { return driver().streamIsCapturing(stream, &isCapturing); })
                .failed() &&
           !isCapturing;
  }

  Status makeGraph(std::unique_ptr<Graph> &graph) override {
    GraphHandle made = nullptr;
    HEDDLE_PROPAGATE(within(context, [&] { return driver().graphCreate(&made, 0); }));
    graph = std::make_unique<GpuGraph>(context, made);
    return {};
  }

  Status checkReachable(const Region &region) override {
    return within(context, [&] { return requireReachable(region); });
  }

private:
  /// The GPU's default pool gives its memory back at each synchronisation, and is not ours to
  /// change.
  Status makePool() {
    if (!hasPools)
      return {};
    PoolProperties properties{.device = handle};
    uint64_t kept = UINT64_MAX;
    return within(context, [&] {
      HEDDLE_PROPAGATE(driver().poolCreate(&pool, &properties));
      return driver().poolSetAttribute(pool, PoolAttribute::ReleaseThreshold, &kept);
    });
  }

  Status load(std::string_view name, std::string_view bytes, std::unique_ptr<Module> &module) {
    // The copy ends PTX with a null character, and aligns a cubin.
    std::string code(bytes);

    std::string log(8192, '\0');
    std::array options = {JitOption::ErrorLog, JitOption::ErrorLogBytes};
    std::array<void *, 2> values = {log.data(), reinterpret_cast<void *>(log.size() - 1)};
    ModuleHandle loaded = nullptr;
    Status status = within(context, [&] {
      return driver().moduleLoad(&loaded, code.c_str(), options.size(), options.data(),
                                 values.data());
    });
    if (loaded)
      module = std::make_unique<GpuModule>(context, loaded, capability >= 90);
    log.resize(log.find('\0'));
    if (status.failed() && !log.empty())
      status.message += std::string(name) + ": note: " + log + "\n";
    return status;
  }

  int number = 0;
  int driverVersion = 0;
  int hasPools = 0;
  int sharedLimit = 0;
  int handle = 0;
  std::string productName;
  int capability = 0;
  int numMultiprocessors = 0;
  Context context = nullptr;
  bool ownsContext = false;
  PoolHandle pool = nullptr;
};

} // namespace
} // namespace cuda

Status openCudaDevice(int ordinal, std::unique_ptr<Device> &device) {
  HEDDLE_PROPAGATE(cuda::loadDriver());
  auto gpu = std::make_unique<cuda::Gpu>();
  HEDDLE_PROPAGATE(gpu->open(ordinal));
  device = std::move(gpu);
  return {};
}

} // namespace heddle::runtime
