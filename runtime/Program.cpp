#include "runtime/Program.h"

#include <cassert>

namespace heddle::runtime {

Status Program::load(Device &device, Bundle bundle, std::unique_ptr<Program> &program,
                     const LoadOptions &options) {
  std::string targets = listNames(bundle.targets, &TargetCode::target), reasons;
  for (size_t i = bundle.targets.size(); i-- > 0;) {
    TargetCode &code = bundle.targets[i];
    if (!device.canRun(code.target))
      continue;
    for (const Function &function : code.functions)
      HEDDLE_PROPAGATE(verifyPlan(function, code));
    if (uint64_t needed = sharedBytesNeeded(code); needed > device.sharedBytes()) {
      reasons += errorAt({}, "the code for ", code.target, " needs ", needed,
                         " bytes of shared memory, and ", device.name(), " gives a block ",
                         device.sharedBytes(), "; compile for ", device.architecture());
      continue;
    }
    std::unique_ptr<Program> made(new Program(device, std::move(code), options));
    if (Status status = made->loadImages(); status.failed()) {
      // A GPU's driver may be too old for this target, and not for an earlier one.
      if (status.code != Status::Refused || device.ordinal() < 0)
        return status;
      reasons += status.message;
      continue;
    }
    HEDDLE_PROPAGATE(made->loadConstants());
    program = std::move(made);
    return {};
  }
  if (reasons.empty())
    return refusal({}, device.name(), " cannot run code for ", targets);
  return {Status::Refused, reasons};
}

Program::Program(Device &device, TargetCode code, LoadOptions options)
    : device(device), code(std::move(code)), options(std::move(options)),
      slots(this->code.images.size()) {}

Program::~Program() {
  // A failure means that the context is gone, and the memory with it.
  if (constantMemory)
    (void)(options.allocator ? options.allocator->release(constantMemory)
                             : device.release(constantMemory));
}

Status Program::loadImages() {
  for (const Function &function : code.functions)
    packed.push_back(pack(function.plan));
  for (size_t i = 0; i < slots.size(); ++i)
    if (!code.images[i].deferred)
      HEDDLE_PROPAGATE(loadImage(code.images[i], slots[i]));
  return {};
}

Status Program::loadImage(const Image &image, Slot &slot) const {
  slot.image = {code.target, image.name, image.text, image.binary};
  HEDDLE_PROPAGATE(device.load(slot.image, slot.module));
  slot.ready = true;
  return {};
}

Status Program::loadConstants() {
  Arena layout(0);
  for (const std::string &data : code.constants) {
    Region &region = constants.emplace_back(0, data.size(), "a constant", true);
    if (!data.empty())
      HEDDLE_PROPAGATE(layout.allocate(data.size(), region.address));
  }
  uint64_t bytes = layout.bytesNeeded(), address = 0;
  if (bytes == 0)
    return {};
  HEDDLE_PROPAGATE(options.allocator ? options.allocator->allocate(bytes, address)
                                     : device.allocate(bytes, address));
  constantMemory = address;
  Status copied;
  for (size_t i = 0; i < constants.size() && !copied.failed(); ++i) {
    constants[i].address += address;
    copied = device.copyIn(constants[i].address, std::as_bytes(std::span(code.constants[i])),
                           options.stream);
  }
  // Calls may come on other streams. And no copy may be left reading what a failure frees.
  Status waited = device.synchronize(options.stream);
  return copied.failed() ? copied : waited;
}

Status Program::findFunction(std::string_view name, const Function *&function) const {
  for (const Function &each : code.functions)
    if (name.empty() ? code.functions.size() == 1 || each.name == "main" : each.name == name) {
      function = &each;
      return {};
    }
  if (code.functions.empty())
    return refusal({}, "the program has no kernel");
  return refusal(
      {}, name.empty() ? "name the function to run" : concat("there is no function '", name, "'"),
      "; the program has ", listNames(code.functions, &Function::name));
}

Status Program::usage(const step::LaunchKernel &launch, KernelUsage &usage) const {
  const Slot *slot = nullptr;
  HEDDLE_PROPAGATE(findImage(launch.image, slot));
  return slot->module->usage(launch.symbol, usage);
}

const PackedStep *Program::packedSteps(const Function &function) const {
  size_t index = &function - code.functions.data();
  assert(index < packed.size() && "a program calls only its own functions");
  return packed[index].data();
}

Status Program::findImage(uint32_t image, const Slot *&found) const {
  Slot &slot = slots[image];
  found = &slot;
  if (slot.ready)
    return {};
  std::scoped_lock lock(slotsMutex);
  if (slot.ready)
    return {};
  const std::string &kernel = code.images[image].name;
  if (!options.compile)
    return refusal({}, "this call needs the kernel '", kernel, "', which the bundle leaves out");
  HEDDLE_PROPAGATE(options.compile(code, kernel, slot.late));
  return loadImage(slot.late.image, slot);
}

Status Program::encodeTensorMap(const TensorView &view, TensorMap &map) const {
  constexpr size_t mostMaps = 4096;
  std::scoped_lock lock(mapsMutex);
  if (auto found = maps.find(view); found != maps.end()) {
    map = found->second;
    return {};
  }
  HEDDLE_PROPAGATE(device.encodeTensorMap(view, map));
  if (maps.size() == mostMaps)
    maps.clear();
  maps.emplace(view, map);
  return {};
}

} // namespace heddle::runtime
