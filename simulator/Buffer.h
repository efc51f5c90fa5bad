// Aligned storage for registers and for each kind of memory.
#pragma once

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>

namespace heddle::sim {

constexpr uint64_t alignUp(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

/// Stands for a value that a program must not rely on. It is a NaN in every floating-point format,
/// and as an index it is far out of any bounds.
constexpr uint32_t poisonWord = 0x7fff7fff;

inline void poison(std::byte *data, size_t bytes) {
  size_t whole = bytes - bytes % sizeof poisonWord;
  for (size_t offset = 0; offset < whole; offset += sizeof poisonWord)
    std::memcpy(data + offset, &poisonWord, sizeof poisonWord);
  std::memcpy(data + whole, &poisonWord, bytes - whole);
}

class Buffer {
public:
  /// What the CUDA driver gives an allocation.
  static constexpr size_t alignment = 256;

  Buffer() = default;
  explicit Buffer(size_t bytes)
      : storage(static_cast<std::byte *>(operator new(bytes, std::align_val_t(alignment)))),
        bytes(bytes) {}

  std::byte *data() const { return storage.get(); }
  size_t size() const { return bytes; }
  uint64_t address() const { return reinterpret_cast<uintptr_t>(data()); }
  void poison() const { sim::poison(data(), bytes); }

private:
  struct Release {
    void operator()(std::byte *data) const { operator delete(data, std::align_val_t(alignment)); }
  };
  std::unique_ptr<std::byte, Release> storage;
  size_t bytes = 0;
};

/// A global address is the host's own.
inline std::byte *hostPointer(uint64_t address) {
  return reinterpret_cast<std::byte *>(address); // NOLINT(performance-no-int-to-ptr)
}

template <typename T>
T readAs(const void *from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
void writeAs(void *to, T value) {
  std::memcpy(to, &value, sizeof value);
}

} // namespace heddle::sim
