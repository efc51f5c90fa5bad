// Arrays on a device, and their way there and back.
#pragma once

#include "host/pjrt/Device.h"

namespace heddle::host::pjrt {

/// Dense and row-major. Two numbers of four bits share a byte, as a tensor program has them.
struct Shape {
  /// From a `PJRT_Buffer_Type`, or from a type's name in MLIR.
  Shape(int type, std::span<const int64_t> extents);
  Shape(std::string_view type, std::span<const int64_t> extents);

  const runtime::ElementType &element;
  std::vector<int64_t> extents;

  /// On the device.
  uint64_t bytes() const;
  /// On the host, where each element has at least a byte.
  uint64_t hostBytes() const;
};

struct Memory {
  Memory(Device &device, uint64_t bytes);
  /// Takes over what `device` allocated, or with `giveBack`, borrows another's memory.
  Memory(Device &device, uint64_t bytes, uint64_t address, std::function<void()> giveBack = {})
      : device(device.shared_from_this()), bytes(bytes), address(address),
        giveBack(std::move(giveBack)) {}
  Memory(const Memory &) = delete;
  ~Memory();

  std::shared_ptr<Memory> copyTo(Device &destination) const;

  const std::shared_ptr<Device> device;
  const uint64_t bytes;
  uint64_t address = 0;
  const std::function<void()> giveBack;
  bool isExposed = false;
};

class Buffer {
public:
  /// It is ready once all that the device has queued is done. Without memory, it is deleted.
  Buffer(Device &device, std::shared_ptr<const Shape> shape, std::shared_ptr<Memory> memory)
      : shape(std::move(shape)), device(device.shared_from_this()), mark(device.mark()),
        held(std::move(memory)) {}

  /// `strides` are in bytes, and empty for a dense array.
  static Buffer *fromHost(Device &device, Shape shape, const std::byte *data,
                          std::span<const int64_t> strides);
  void toHost(std::byte *to);

  /// Refuses a buffer that was deleted.
  std::shared_ptr<Memory> memory();
  void drop();
  bool isDeleted();
  /// The address, which `share` then knows.
  uint64_t expose();

  const std::shared_ptr<const Shape> shape;
  const std::shared_ptr<Device> device;
  const uint64_t mark;

private:
  std::mutex mutex;
  std::shared_ptr<Memory> held;
};

} // namespace heddle::host::pjrt
