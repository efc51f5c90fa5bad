// Calls on arrays in the host's memory.
#include "runtime/Program.h"

#include <algorithm>
#include <utility>

namespace heddle::runtime {
namespace {

/// The device's copies of the host's arrays, for one call. A kernel's are copied back, and
/// arguments that share a storage share its copy. A tensor program writes only donated arguments,
/// so each argument has its own copy, which is not copied back.
class Copies {
public:
  Copies(Device &device, void *stream, bool forKernel)
      : device(device), stream(stream), forKernel(forKernel) {}

  /// Points the argument at a copy of its storage.
  Status add(Argument &argument, std::span<const Argument> all) {
    std::span host(reinterpret_cast<std::byte *>(argument.storageAddress), argument.storageBytes);
    auto shared = std::ranges::find_if(copies, [&](const Copy &copy) {
      return copy.host.data() == host.data() && copy.host.size() == host.size();
    });
    uint64_t address = 0;
    if (shared != copies.end()) {
      address = shared->address;
    } else {
      // A kernel may have been specialised on an aligned address, which must stay so. Without one,
      // this argument becomes aligned, so that data can be used wherever a file has put it.
      auto aligned = std::ranges::find_if(all, [&](const Argument &other) {
        return other.storageAddress == argument.storageAddress && other.value % 16 == 0;
      });
      uint64_t anchor = aligned == all.end() ? argument.value : aligned->value;
      uint64_t padding = forKernel ? (argument.storageAddress - anchor) % 16 : 0;
      HEDDLE_PROPAGATE(
          memory.allocate(std::max<uint64_t>(padding + host.size(), forKernel), address));
      address += padding;
      if (forKernel)
        copies.push_back({host, address});
      if (!host.empty())
        HEDDLE_PROPAGATE(device.copyIn(address, host, stream));
    }
    argument.value += address - argument.storageAddress;
    argument.storageAddress = address;
    return {};
  }

  void add(Result &result) {
    result.onHost.resize(result.bytes);
    copies.push_back({result.onHost, result.address});
  }

  /// Gives up the copy at this address, if there is one: a result was written over it.
  bool handOver(uint64_t address) { return memory.disown(address); }

  Status copyBack() {
    // A kernel's fault shows here, before any of the caller's data is overwritten.
    HEDDLE_PROPAGATE(device.synchronize(stream));
    for (const Copy &copy : copies)
      if (!copy.host.empty())
        HEDDLE_PROPAGATE(device.copyOut(copy.host, copy.address, stream));
    return memory.releaseAll();
  }

private:
  struct Copy {
    std::span<std::byte> host;
    uint64_t address = 0;
  };

  Device &device;
  void *stream;
  bool forKernel;
  DeviceAllocator allocator{device, stream};
  Allocations memory{allocator};
  std::vector<Copy> copies;
};

} // namespace

Status Program::callWithCopies(const Function &function, const Call &call) const {
  if (std::ranges::none_of(call.arguments, &Argument::needsCopy) &&
      std::ranges::none_of(call.results, &Result::needsCopy))
    return this->call(function, call);

  Copies copies(device, call.stream, function.takesGrid || function.results.empty());
  auto run = [&] {
    std::vector arguments(call.arguments.begin(), call.arguments.end());
    for (Argument &argument : arguments)
      if (argument.needsCopy)
        HEDDLE_PROPAGATE(copies.add(argument, call.arguments));
    Call onDevice = call;
    onDevice.arguments = arguments;
    HEDDLE_PROPAGATE(this->call(function, onDevice));
    for (Result &result : call.results)
      if (result.needsCopy)
        copies.add(result);
      else if (copies.handOver(result.address))
        result.allocated = true;
    return copies.copyBack();
  };
  Status status = run();
  auto note = [&](Status later) { status = status.failed() ? status : std::move(later); };
  DeviceAllocator devices(device, call.stream);
  for (Result &result : call.results)
    if ((result.needsCopy || status.failed()) && std::exchange(result.allocated, false))
      note((call.allocator ? *call.allocator : devices).release(result.address));
  // Even after a failure, no copy may be left to touch the caller's memory.
  note(device.synchronize(call.stream));
  return status;
}

} // namespace heddle::runtime
