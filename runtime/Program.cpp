#include "runtime/Program.h"

#include <algorithm>
#include <map>

namespace heddle::runtime {
namespace {

/// The device's copies of the host's arrays, for one call.
class Copies {
public:
  Copies(Device &device, void *stream) : device(device), stream(stream) {}

  /// Points the argument at a copy of its storage.
  Status add(Argument &argument) {
    std::pair storage(argument.storageAddress, argument.storageBytes);
    // An address keeps its low bits, as the kernel may have been specialised on them.
    uint64_t padding = argument.storageAddress % 16;
    if (!copies.contains(storage)) {
      uint64_t allocation = 0;
      HEDDLE_PROPAGATE(
          device.allocate(std::max<uint64_t>(padding + argument.storageBytes, 1), allocation));
      std::span host(reinterpret_cast<std::byte *>(argument.storageAddress), argument.storageBytes);
      copies[storage] = {host, allocation, allocation + padding};
      if (!host.empty())
        HEDDLE_PROPAGATE(device.copyIn(allocation + padding, host, stream));
    }
    uint64_t address = copies[storage].address;
    argument.value += address - argument.storageAddress;
    argument.storageAddress = address;
    return {};
  }

  Status copyBack() {
    // A kernel's fault shows here, before any of the caller's data is overwritten.
    HEDDLE_PROPAGATE(device.synchronize(stream));
    for (const auto &[storage, copy] : copies)
      if (!copy.host.empty())
        HEDDLE_PROPAGATE(device.copyOut(copy.host, copy.address, stream));
    return device.synchronize(stream);
  }

  /// Frees all copies, and returns the first failure: `outcome`'s, or else its own.
  Status release(Status outcome) {
    for (const auto &[storage, copy] : copies)
      if (Status status = device.release(copy.allocation); !outcome.failed())
        outcome = std::move(status);
    return outcome;
  }

private:
  struct Copy {
    std::span<std::byte> host;
    uint64_t allocation = 0;
    uint64_t address = 0;
  };

  Device &device;
  void *stream;
  std::map<std::pair<uint64_t, uint64_t>, Copy> copies;
};

} // namespace

Status Program::load(Device &device, Bundle bundle, std::unique_ptr<Program> &program) {
  auto chosen = std::find_if(bundle.targets.rbegin(), bundle.targets.rend(),
                             [&](const TargetCode &code) { return device.canRun(code.target); });
  if (chosen == bundle.targets.rend()) {
    std::string targets;
    for (const TargetCode &code : bundle.targets)
      targets += (targets.empty() ? "" : ", ") + code.target;
    return {Status::Refused, errorAt({}, device.name() + " cannot run code for " + targets)};
  }

  std::unique_ptr<Program> loaded(new Program(device, std::move(*chosen)));
  const TargetCode &code = loaded->code;
  for (const Function &function : code.functions)
    HEDDLE_PROPAGATE(verifyPlan(function, code.images.size()));
  for (const Image &image : code.images)
    HEDDLE_PROPAGATE(device.load({code.target, image.name, image.text, image.binary},
                                 loaded->modules.emplace_back()));
  program = std::move(loaded);
  return {};
}

Status Program::findFunction(std::string_view name, const Function *&function) const {
  std::string names;
  for (const Function &candidate : code.functions) {
    if (name.empty() ? code.functions.size() == 1 || candidate.name == "main"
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
  if (std::ranges::none_of(call.arguments, &Argument::needsCopy))
    return runPlan(function, modules, call);

  Copies copies(device, call.stream);
  auto run = [&] {
    std::vector arguments(call.arguments.begin(), call.arguments.end());
    for (Argument &argument : arguments)
      if (argument.needsCopy)
        HEDDLE_PROPAGATE(copies.add(argument));
    Call onDevice = call;
    onDevice.arguments = arguments;
    HEDDLE_PROPAGATE(runPlan(function, modules, onDevice));
    return copies.copyBack();
  };
  return copies.release(run());
}

Status Program::usage(const Function &function, KernelUsage &usage) const {
  for (const Step &step : function.plan) {
    if (const auto *launch = std::get_if<step::LaunchKernel>(&step)) {
      KernelUsage kernel;
      HEDDLE_PROPAGATE(modules[launch->image]->usage(launch->symbol, kernel));
      usage.registers = std::max(usage.registers, kernel.registers);
      usage.localBytes = std::max(usage.localBytes, kernel.localBytes);
    }
  }
  return {};
}

} // namespace heddle::runtime
