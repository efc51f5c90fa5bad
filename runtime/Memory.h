// Where a call's device memory comes from.
#pragma once

#include "runtime/Device.h"

#include <map>

namespace heddle::runtime {

/// What a tensor program assumes of every array.
constexpr uint64_t arrayAlignment = 16;

/// Its memory is stream-ordered: it may be released while queued work still uses it.
class Allocator {
public:
  virtual ~Allocator() = default;
  /// `bytes` is not zero.
  virtual Status allocate(uint64_t bytes, uint64_t &address) = 0;
  virtual Status release(uint64_t address) = 0;
};

class DeviceAllocator final : public Allocator {
public:
  DeviceAllocator(Device &device, void *stream) : device(device), stream(stream) {}
  Status allocate(uint64_t bytes, uint64_t &address) override {
    return device.allocateOn(stream, bytes, address);
  }
  Status release(uint64_t address) override { return device.releaseOn(stream, address); }

private:
  Device &device;
  void *stream;
};

/// Hands out parts of one buffer, each at the lowest place that is free. The same requests get the
/// same offsets in any buffer, so a run on no memory at all tells how large the buffer must be.
class Arena final : public Allocator {
public:
  /// Parts start at multiples of this from the buffer's start, so that no two share a cache line.
  static constexpr uint64_t spacing = 256;

  explicit Arena(uint64_t start = spacing, uint64_t size = uint64_t{1} << 62)
      : start(start), size(size) {}
  Status allocate(uint64_t bytes, uint64_t &address) override;
  Status release(uint64_t address) override;
  uint64_t bytesNeeded() const { return highest; }

private:
  uint64_t start, size, highest = 0;
  /// From each part's offset to its end.
  std::map<uint64_t, uint64_t> parts;
};

/// Allocations that end with a scope, however it is left.
class Allocations {
public:
  explicit Allocations(Allocator &allocator) : allocator(allocator) {}
  Allocations(const Allocations &) = delete;
  /// A failure here can only follow another, which is the one to report.
  ~Allocations() { (void)releaseAll(); }

  /// A request for no bytes gets the address zero, which may be released.
  Status allocate(uint64_t bytes, uint64_t &address);
  Status release(uint64_t address);
  Status releaseAll();
  /// Leaves them all to someone else.
  void disown() { live.clear(); }
  bool disown(uint64_t address) { return std::erase(live, address) != 0; }

private:
  Allocator &allocator;
  std::vector<uint64_t> live;
};

} // namespace heddle::runtime
