#include "host/pjrt/Buffer.h"

#include "host/pjrt/Plugin.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace heddle::host::pjrt {
namespace {

struct ElementType {
  std::string_view name;
  /// On the host.
  uint8_t bytes;
  bool isPacked = false;
};

/// In the order of `PJRT_Buffer_Type`.
// clang-format off
constexpr auto elementTypes = std::to_array<ElementType>({
    {"", 0}, {"i1", 1}, {"i8", 1}, {"i16", 2}, {"i32", 4}, {"i64", 8},
    {"ui8", 1}, {"ui16", 2}, {"ui32", 4}, {"ui64", 8},
    {"f16", 2}, {"f32", 4}, {"f64", 8}, {"bf16", 2}, {"complex<f32>", 8}, {"complex<f64>", 16},
    {"f8E5M2", 1}, {"f8E4M3FN", 1}, {"f8E4M3B11FNUZ", 1}, {"f8E5M2FNUZ", 1}, {"f8E4M3FNUZ", 1},
    {"i4", 1, true}, {"ui4", 1, true}, {"!stablehlo.token", 0}, {"i2", 1}, {"ui2", 1},
    {"f8E4M3", 1}, {"f8E3M4", 1}, {"f8E8M0FNU", 1}, {"f4E2M1FN", 1, true}});
// clang-format on

const ElementType &elementOf(const Shape &shape) {
  if (shape.type < 1 || shape.type >= std::ssize(elementTypes))
    refuse({}, "Heddle has no arrays of PJRT's type " + std::to_string(shape.type));
  return elementTypes[shape.type];
}

uint64_t countOf(std::span<const int64_t> extents) {
  return std::reduce(extents.begin(), extents.end(), int64_t{1}, std::multiplies());
}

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

int Shape::typeNamed(std::string_view name) {
  const auto *found = std::ranges::find(elementTypes, name, &ElementType::name);
  if (found == elementTypes.end())
    refuse({}, "Heddle has no arrays of " + std::string(name));
  return int(found - elementTypes.begin());
}

uint64_t Shape::hostBytes() const { return countOf(extents) * elementOf(*this).bytes; }

uint64_t Shape::bytes() const {
  uint64_t all = hostBytes(), row = rowOf(*this);
  return all && elementOf(*this).isPacked ? all / row * ((row + 1) / 2) : all;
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
  size_t outer = strides.size(), chunk = elementOf(shape).bytes;
  while (outer && (shape.extents[outer - 1] == 1 || strides[outer - 1] == int64_t(chunk)))
    chunk *= shape.extents[--outer];
  std::vector<std::byte> dense, packed;
  if (outer && !bytes.empty()) {
    dense.reserve(bytes.size());
    gather(dense, data, std::span(shape.extents).first(outer), strides, chunk);
    bytes = dense;
  }
  if (elementOf(shape).isPacked) {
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
  if (!elementOf(*shape).isPacked)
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
