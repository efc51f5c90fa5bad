#include "runtime/Program.h"

#include <algorithm>
#include <utility>

namespace heddle::runtime {
namespace {

/// The device's copies of the host's arrays, for one call. A tensor program only reads its
/// arguments, unless it owns them, so each has a copy to itself that does not come back.
class Copies {
public:
  Copies(Device &device, void *stream, bool forKernel)
      : device(device), stream(stream), forKernel(forKernel), allocator(device, stream),
        memory(allocator) {}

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
  DeviceAllocator allocator;
  Allocations memory;
  std::vector<Copy> copies;
};

} // namespace

Status Program::load(Device &device, Bundle bundle, std::unique_ptr<Program> &program,
                     LoadOptions options) {
  std::string targets;
  for (const TargetCode &code : bundle.targets)
    targets += (targets.empty() ? "" : ", ") + code.target;

  Status refusal{Status::Refused};
  for (size_t i = bundle.targets.size(); i-- > 0;) {
    TargetCode &code = bundle.targets[i];
    if (!device.canRun(code.target))
      continue;
    for (const Function &function : code.functions)
      HEDDLE_PROPAGATE(verifyPlan(function, code));
    if (uint64_t needed = sharedBytesNeeded(code); needed > device.sharedBytes()) {
      refusal.message += errorAt(
          {}, "the code for " + code.target + " needs " + std::to_string(needed) +
                  " bytes of shared memory, and " + device.name() + " gives a block " +
                  std::to_string(device.sharedBytes()) + "; compile for " + device.architecture());
      continue;
    }
    std::unique_ptr<Program> made(new Program(device, std::move(code), options));
    if (Status status = made->loaded.loadImages(); status.failed()) {
      // A GPU's driver may be too old for this target, and not for an earlier one.
      if (status.code != Status::Refused || device.ordinal() < 0)
        return status;
      refusal.message += status.message;
      continue;
    }
    HEDDLE_PROPAGATE(made->loaded.loadConstants());
    program = std::move(made);
    return {};
  }
  if (refusal.message.empty())
    refusal.message = errorAt({}, device.name() + " cannot run code for " + targets);
  return refusal;
}

Status Program::findFunction(std::string_view name, const Function *&function) const {
  std::string names;
  for (const Function &candidate : functions()) {
    if (name.empty() ? functions().size() == 1 || candidate.name == "main"
                     : candidate.name == name) {
      function = &candidate;
      return {};
    }
    names += (names.empty() ? "" : ", ") + candidate.name;
  }
  if (names.empty())
    return {Status::Refused, errorAt({}, "the program has no kernel")};
  std::string problem = name.empty() ? "name the function to run"
                                     : "there is no function '" + std::string(name) + "'";
  return {Status::Refused, errorAt({}, problem + "; the program has " + names)};
}

Status Program::callWithCopies(const Function &function, const Call &call) const {
  if (std::ranges::none_of(call.arguments, &Argument::needsCopy) &&
      std::ranges::none_of(call.results, &Result::needsCopy))
    return runPlan(function, loaded, call);

  Copies copies(device(), call.stream, function.takesGrid || function.results.empty());
  auto run = [&] {
    std::vector arguments(call.arguments.begin(), call.arguments.end());
    for (Argument &argument : arguments)
      if (argument.needsCopy)
        HEDDLE_PROPAGATE(copies.add(argument, call.arguments));
    Call onDevice = call;
    onDevice.arguments = arguments;
    HEDDLE_PROPAGATE(runPlan(function, loaded, onDevice));
    for (Result &result : call.results)
      if (result.needsCopy)
        copies.add(result);
      else if (copies.handOver(result.address))
        result.allocated = true;
    return copies.copyBack();
  };
  Status status = run();
  auto note = [&](Status later) { status = status.failed() ? status : std::move(later); };
  DeviceAllocator devices(device(), call.stream);
  for (Result &result : call.results)
    if ((result.needsCopy || status.failed()) && std::exchange(result.allocated, false))
      note((call.allocator ? *call.allocator : devices).release(result.address));
  // Even after a failure, no copy may be left to touch the caller's memory.
  note(device().synchronize(call.stream));
  return status;
}

Status Program::usage(const step::LaunchKernel &launch, KernelUsage &usage) const {
  const LoadedCode::Slot *slot = nullptr;
  HEDDLE_PROPAGATE(loaded.findImage(launch.image, slot));
  return slot->module->usage(launch.symbol, usage);
}

Status Program::usage(const Function &function, KernelUsage &usage) const {
  for (const Step &step : function.plan) {
    const auto *launch = std::get_if<step::LaunchKernel>(&step);
    if (!launch || loaded.code.images[launch->image].deferred)
      continue;
    KernelUsage kernel;
    HEDDLE_PROPAGATE(this->usage(*launch, kernel));
    usage.registers = std::max(usage.registers, kernel.registers);
    usage.localBytes = std::max(usage.localBytes, kernel.localBytes);
  }
  return {};
}

} // namespace heddle::runtime
