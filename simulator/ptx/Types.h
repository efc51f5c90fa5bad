// PTX's types.
#pragma once

#include "simulator/Floats.h"
#include "simulator/Lanes.h"

#include <optional>
#include <string_view>

namespace heddle::sim::ptx {

struct Type {
  enum Kind : uint8_t { Predicate, Bits, Unsigned, Signed, Float };

  std::string_view name;
  Kind kind = Bits;
  /// Of the whole, which packs `count` elements.
  uint8_t bits = 0;
  uint8_t count = 1;
  FloatFormat format;

  bool is(std::string_view other) const { return name == other; }
  bool isFloat() const { return kind == Float; }
  bool isSigned() const { return kind == Signed; }
  /// Whether its registers hold 64 bits a lane.
  bool isWide() const { return bits == 64; }
  uint32_t bytes() const { return bits / 8; }
  unsigned elementBits() const { return bits / count; }
};

std::optional<Type> findType(std::string_view name);

/// `b8` to `b128`.
Type bitsType(unsigned bits);

constexpr Type predicateType{"pred", Type::Predicate, 1};
constexpr Type b32{"b32", Type::Bits, 32};
constexpr Type b64{"b64", Type::Bits, 64};
constexpr Type f32{"f32", Type::Float, 32, 1, float32};

constexpr uint64_t lowBitsMask(unsigned count) { return lowLanes(count); }

constexpr int64_t signExtend(uint64_t value, unsigned bits) {
  return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits);
}

/// Calls `visit` with a zero of the host's type for an integer or bit type of 16 to 64 bits.
template <typename Visit>
auto withIntegerType(const Type &type, Visit visit) {
  if (type.elementBits() == 16)
    return type.isSigned() ? visit(int16_t{}) : visit(uint16_t{});
  if (type.elementBits() == 32)
    return type.isSigned() ? visit(int32_t{}) : visit(uint32_t{});
  return type.isSigned() ? visit(int64_t{}) : visit(uint64_t{});
}

} // namespace heddle::sim::ptx
