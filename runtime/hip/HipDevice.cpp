#include "runtime/hip/HipDevice.h"

#include "runtime/gpu/Gpu.h"
#include "runtime/hip/Library.h"

#include <dlpack/dlpack.h>

namespace heddle::runtime {
namespace hip {
namespace {

struct Place {
  using KernelNode = hip::KernelNode;
  static const Library &api() { return library(); }

  template <typename Body>
  Status within(Body body) const {
    int current = 0;
    HEDDLE_PROPAGATE(library().getDevice(&current));
    if (current == ordinal)
      return body();
    HEDDLE_PROPAGATE(library().setDevice(ordinal));
    Status status = body();
    Status restored = library().setDevice(current);
    return status.failed() ? status : restored;
  }

  static Status prepare(Kernel &) { return {}; }

  /// HIP counts a grid in threads, in 32 bits.
  static Status admit(Kernel &, const std::string &name, const Launch &launch) {
    for (size_t axis = 0; axis < launch.grid.size(); ++axis)
      if (uint64_t{launch.grid[axis]} * launch.block[axis] > UINT32_MAX)
        return {Status::Refused, "error: cannot launch '" + name +
                                     "': HIP allows fewer than 2^32 threads along each axis\n"};
    return {};
  }

  /// HIP does not promise to wait for the handle's launches. A failure here means that it has shut
  /// down or that a kernel has faulted, and there is nobody left to tell.
  template <typename Handle>
  void destroy(const Entry<Handle> &entry, Handle handle) const {
    (void)within([&] {
      (void)library().deviceSynchronize();
      return entry(handle);
    });
  }

  int ordinal = 0;
};

class HipGpu final : public Gpu<Place> {
public:
  ~HipGpu() override {
    if (pool)
      (void)call(library().poolDestroy, pool);
  }

  Status open(int ordinal) {
    Properties properties = {};
    HEDDLE_PROPAGATE(library().getProperties(&properties, ordinal));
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
      return {Status::Refused, std::string(image.name) +
                                   ":1:1: error: HIP needs a code object, and this is only LLVM "
                                   "IR; the simulator runs it\n"};
    std::vector<char> code(image.binary.begin(), image.binary.end());
    ModuleHandle handle = nullptr;
    HEDDLE_PROPAGATE(call(library().moduleLoad, &handle, code.data()));
    module = std::make_unique<GpuModule<Place>>(place, handle, std::move(code));
    return {};
  }

private:
  std::string chip;
};

} // namespace
} // namespace hip

Status openHipDevice(int ordinal, std::unique_ptr<Device> &device) {
  HEDDLE_PROPAGATE(hip::loadLibrary());
  auto gpu = std::make_unique<hip::HipGpu>();
  HEDDLE_PROPAGATE(gpu->open(ordinal));
  device = std::move(gpu);
  return {};
}

} // namespace heddle::runtime
