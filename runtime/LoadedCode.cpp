#include "runtime/LoadedCode.h"

namespace heddle::runtime {

LoadedCode::LoadedCode(Device &device, TargetCode code, LoadOptions options)
    : device(device), code(std::move(code)), options(std::move(options)),
      slots(this->code.images.size()) {}

LoadedCode::~LoadedCode() {
  // A failure means that the context is gone, and the memory with it.
  if (constantMemory)
    (void)(options.allocator ? options.allocator->release(constantMemory)
                             : device.release(constantMemory));
}

Status LoadedCode::loadImages() {
  for (const Function &function : code.functions)
    packed.push_back(pack(function.plan));
  for (size_t i = 0; i < slots.size(); ++i)
    if (!code.images[i].deferred)
      HEDDLE_PROPAGATE(loadImage(code.images[i], slots[i]));
  return {};
}

Status LoadedCode::loadImage(const Image &image, Slot &slot) const {
  slot.image = {code.target, image.name, image.text, image.binary};
  HEDDLE_PROPAGATE(device.load(slot.image, slot.module));
  slot.ready = true;
  return {};
}

Status LoadedCode::loadConstants() {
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

Status LoadedCode::findImage(uint32_t image, const Slot *&found) const {
  Slot &slot = slots[image];
  found = &slot;
  if (slot.ready)
    return {};
  std::scoped_lock lock(slotsMutex);
  if (slot.ready)
    return {};
  const std::string &kernel = code.images[image].name;
  if (!options.compile)
    return {Status::Refused, errorAt({}, "this call needs the kernel '" + kernel +
                                             "', which the bundle leaves out")};
  HEDDLE_PROPAGATE(options.compile(code, kernel, slot.late));
  return loadImage(slot.late.image, slot);
}

Status LoadedCode::encodeTensorMap(const TensorView &view, TensorMap &map) const {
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
