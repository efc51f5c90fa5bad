// A thread's loads, stores and atomics, once `locate` has found their addresses. They are the same
// on every GPU, so both loaders use these.
#pragma once

#include "simulator/Lanewise.h"
#include "simulator/checks/Checker.h"

#include <atomic>

namespace heddle::sim {

constexpr uint32_t maxAccessBytes = 32;

/// Calls `visit` with a zero of the host's unsigned type of that width, or of 64 bits for more.
template <typename Visit>
auto withUnsignedType(unsigned bits, Visit visit) {
  if (bits <= 16)
    return bits == 8 ? visit(uint8_t{}) : visit(uint16_t{});
  return bits == 32 ? visit(uint32_t{}) : visit(uint64_t{});
}

/// Each register gets one `T`. An AMD buffer's bounds may cut `bytes` in the middle of 64 bits.
template <typename T>
void loadLanes(Warp &warp, LaneMask lanes, const Located &at, std::span<const Register> registers,
               uint32_t bytes, checks::Semantics semantics) {
  if (checks::Checker *checker = warp.checker())
    checker->load(warp, at, bytes, semantics);
  for (size_t offset = 0; offset < bytes; offset += sizeof(T)) {
    auto *values = warp.values<Storage<T>>(registers[offset / sizeof(T)]);
    bool isCut = sizeof(T) == 8 && offset + sizeof(T) > bytes;
    for (unsigned lane : EachLane(lanes))
      values[lane] = isCut ? readAs<uint32_t>(at.pointers[lane] + offset)
                           : readAs<T>(at.pointers[lane] + offset);
  }
}

template <typename T>
void storeLanes(Warp &warp, LaneMask lanes, const Located &at, std::span<const Register> registers,
                uint32_t bytes, checks::Semantics semantics) {
  auto writeAll = [&](auto placeOf) {
    for (size_t offset = 0; offset < bytes; offset += sizeof(T)) {
      const auto *values = warp.values<Storage<T>>(registers[offset / sizeof(T)]);
      bool isCut = sizeof(T) == 8 && offset + sizeof(T) > bytes;
      for (unsigned lane : EachLane(lanes))
        isCut ? writeAs<uint32_t>(placeOf(lane) + offset, values[lane])
              : writeAs<T>(placeOf(lane) + offset, values[lane]);
    }
  };
  if (checks::Checker *checker = warp.checker()) {
    std::array<std::byte, size_t{maxLanes} * maxAccessBytes> values;
    writeAll([&](size_t lane) { return &values[lane * bytes]; });
    checker->store(warp, at, bytes, semantics, values.data());
  }
  if (semantics.isStrong())
    std::atomic_thread_fence(std::memory_order_release);
  writeAll([&](size_t lane) { return at.pointers[lane]; });
}

/// An atomic's new bits, from the old ones, its operand and what a compare-and-swap expects.
using Update = std::function<uint64_t(uint64_t, uint64_t, uint64_t)>;

/// By the name that LLVM's `atomicrmw` gives it, or "cmpxchg". Null if there is none.
inline Update findIntegerUpdate(std::string_view name, unsigned bits) {
  if (name == "min" || name == "max")
    return [isMax = name == "max", sign = uint64_t{1} << (bits - 1)](auto a, auto b, auto) {
      return ((a ^ sign) < (b ^ sign)) == isMax ? b : a;
    };
  static const std::map<std::string_view, Update> updates = {
      {"xchg", [](auto, auto b, auto) { return b; }},
      {"cmpxchg", [](auto a, auto b, auto expected) { return a == expected ? b : a; }},
      {"add", [](auto a, auto b, auto) { return a + b; }},
      {"sub", [](auto a, auto b, auto) { return a - b; }},
      {"and", [](auto a, auto b, auto) { return a & b; }},
      {"nand", [](auto a, auto b, auto) { return ~(a & b); }},
      {"or", [](auto a, auto b, auto) { return a | b; }},
      {"xor", [](auto a, auto b, auto) { return a ^ b; }},
      {"umin", [](auto a, auto b, auto) { return std::min(a, b); }},
      {"umax", [](auto a, auto b, auto) { return std::max(a, b); }},
      {"uinc_wrap", [](auto a, auto b, auto) { return a >= b ? 0 : a + 1; }},
      {"udec_wrap", [](auto a, auto b, auto) { return a == 0 || a > b ? b : a - 1; }}};
  return updates.contains(name) ? updates.at(name) : nullptr;
}

/// Uses the host's own atomics, since blocks run on several threads. Returns the old value, and
/// whether memory now holds another.
inline std::pair<uint64_t, bool> updateAtomically(std::byte *place, unsigned bits,
                                                  const Update &update, uint64_t operand,
                                                  uint64_t expected) {
  return withUnsignedType(bits, [&]<typename T>(T) -> std::pair<uint64_t, bool> {
    std::atomic_ref<T> cell(*reinterpret_cast<T *>(place));
    for (T old = cell.load();;)
      if (T next = update(old, operand, expected); cell.compare_exchange_weak(old, next))
        return {old, next != old};
  });
}

} // namespace heddle::sim
