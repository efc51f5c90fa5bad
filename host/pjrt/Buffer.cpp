#include "host/pjrt/Buffer.h"

#include "host/pjrt/Plugin.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace heddle::host::pjrt {
namespace {

using runtime::ElementType;

/// The type that has `key` in that column. Opaque types count too.
const ElementType &findType(auto column, auto key, const char *prefix) {
  for (const ElementType &type : runtime::elementTypes())
    if (type.*column == key && type.inPjrt >= 0)
      return type;
  refuse({}, "Heddle has no arrays of ", prefix, key);
}

bool isPacked(const Shape &shape) { return shape.element.bits == 4; }

uint64_t rowOf(const Shape &shape) { return shape.extents.empty() ? 1 : shape.extents.back(); }

/// Appends the elements of a strided array, of which `chunk` bytes at a time lie together.
void gather(std::vector<std::byte> &to, const std::byte *from, std::span<const int64_t> extents,
            std::span<const int64_t> strides, size_t chunk) {
  if (extents.empty())
    to.insert(to.end(), from, from + chunk);
  else
    for (int64_t i = 0; i < extents[0]; ++i)
      gather(to, from + i * strides[0], extents.subspan(1), strides.subspan(1), chunk);
}

/// Never destroyed, since buffers may outlive static objects.
struct Exposed {
  std::mutex mutex;
  std::map<uint64_t, std::weak_ptr<Memory>> byAddress;
} &exposed = *new Exposed;

} // namespace

Shape::Shape(int type, std::span<const int64_t> extents)
    : element(findType(&ElementType::inPjrt, type, "PJRT's type ")),
      extents(extents.begin(), extents.end()) {}

Shape::Shape(std::string_view type, std::span<const int64_t> extents)
    : element(findType(&ElementType::name, type, "")), extents(extents.begin(), extents.end()) {}

uint64_t Shape::hostBytes() const {
  return std::reduce(extents.begin(), extents.end(), int64_t{element.bytes()}, std::multiplies());
}

uint64_t Shape::bytes() const {
  uint64_t all = hostBytes(), row = rowOf(*this);
  return all && isPacked(*this) ? all / row * ((row + 1) / 2) : all;
}

Memory::Memory(Device &device, uint64_t bytes) : device(device.shared_from_this()), bytes(bytes) {
  if (bytes)
    check(device.allocate(bytes, address));
}

Memory::~Memory() {
  if (isExposed) {
    std::scoped_lock lock(exposed.mutex);
    exposed.byAddress.erase(address);
  }
  // A failure here repeats a fault that the next wait reports.
  if (giveBack) {
    (void)device->await(device->mark());
    giveBack();
  } else if (address) {
    (void)device->release(address);
  }
}

std::shared_ptr<Memory> Memory::copyTo(Device &destination) const {
  auto copy = std::make_shared<Memory>(destination, bytes);
  if (bytes && &destination.driver() == &device->driver()) {
    check(device->driver().copyWithin(copy->address, address, bytes, nullptr));
  } else {
    std::vector<std::byte> onHost(bytes);
    device->copyOut(onHost, address);
    destination.copyIn(copy->address, onHost);
  }
  return copy;
}

Buffer *Buffer::fromHost(Device &device, Shape shape, const std::byte *data,
                         std::span<const int64_t> strides) {
  auto memory = std::make_shared<Memory>(device, shape.bytes());
  std::span bytes(data, shape.hostBytes());
  size_t outer = strides.size(), chunk = shape.element.bytes();
  while (outer && (shape.extents[outer - 1] == 1 || strides[outer - 1] == int64_t(chunk)))
    chunk *= shape.extents[--outer];
  std::vector<std::byte> dense, packed;
  if (outer && !bytes.empty()) {
    dense.reserve(bytes.size());
    gather(dense, data, std::span(shape.extents).first(outer), strides, chunk);
    bytes = dense;
  }
  if (isPacked(shape)) {
    packed.resize(memory->bytes);
    for (size_t i = 0, row = rowOf(shape); i < bytes.size(); ++i)
      packed[i / row * ((row + 1) / 2) + i % row / 2] |= (bytes[i] & std::byte{15})
                                                         << i % row % 2 * 4;
    bytes = packed;
  }
  device.copyIn(memory->address, bytes);
  return new Buffer(device, std::make_shared<Shape>(std::move(shape)), std::move(memory));
}

void Buffer::toHost(std::byte *to) {
  std::shared_ptr<Memory> from = memory();
  if (!isPacked(*shape))
    return device->copyOut({to, from->bytes}, from->address);
  std::vector<std::byte> packed(from->bytes);
  device->copyOut(packed, from->address);
  for (size_t i = 0, row = rowOf(*shape), count = shape->hostBytes(); i < count; ++i)
    to[i] = packed[i / row * ((row + 1) / 2) + i % row / 2] >> i % row % 2 * 4 & std::byte{15};
}

std::shared_ptr<Memory> Buffer::memory() {
  std::scoped_lock lock(mutex);
  if (!held)
    refuse({}, "Buffer has been deleted or donated.");
  return held;
}

void Buffer::drop() {
  std::shared_ptr<Memory> releasedOutsideLock;
  std::scoped_lock lock(mutex);
  releasedOutsideLock.swap(held);
}

bool Buffer::isDeleted() {
  std::scoped_lock lock(mutex);
  return !held;
}

uint64_t Buffer::expose() {
  std::shared_ptr<Memory> own = memory();
  std::scoped_lock lock(exposed.mutex);
  own->isExposed = true;
  exposed.byAddress[own->address] = own;
  return own->address;
}

std::shared_ptr<const void> share(uint64_t address) {
  std::scoped_lock lock(exposed.mutex);
  auto found = exposed.byAddress.find(address);
  return found == exposed.byAddress.end() ? nullptr : found->second.lock();
}

} // namespace heddle::host::pjrt
