#include "simulator/ptx/Types.h"

#include <array>
#include <bit>

namespace heddle::sim::ptx {

constexpr auto types = std::to_array<Type>({
    {"b8", Type::Bits, 8},
    {"b16", Type::Bits, 16},
    b32,
    b64,
    {"b128", Type::Bits, 128},
    predicateType,
    {"u8", Type::Unsigned, 8},
    {"u16", Type::Unsigned, 16},
    {"u32", Type::Unsigned, 32},
    {"u64", Type::Unsigned, 64},
    {"u16x2", Type::Unsigned, 32, 2},
    {"s8", Type::Signed, 8},
    {"s16", Type::Signed, 16},
    {"s32", Type::Signed, 32},
    {"s64", Type::Signed, 64},
    {"s16x2", Type::Signed, 32, 2},
    f32,
    {"f64", Type::Float, 64, 1, float64},
    {"f32x2", Type::Float, 64, 2, float32},
    {"f16", Type::Float, 16, 1, float16},
    {"f16x2", Type::Float, 32, 2, float16},
    {"bf16", Type::Float, 16, 1, bfloat16},
    {"bf16x2", Type::Float, 32, 2, bfloat16},
    {"tf32", Type::Float, 32, 1, tensorFloat32},
    {"e4m3", Type::Float, 8, 1, floatE4M3},
    {"e5m2", Type::Float, 8, 1, floatE5M2},
    {"e3m2", Type::Float, 8, 1, floatE3M2},
    {"e2m3", Type::Float, 8, 1, floatE2M3},
    {"e2m1", Type::Float, 8, 1, floatE2M1},
    {"e4m3x2", Type::Float, 16, 2, floatE4M3},
    {"e5m2x2", Type::Float, 16, 2, floatE5M2},
    {"e3m2x2", Type::Float, 16, 2, floatE3M2},
    {"e2m3x2", Type::Float, 16, 2, floatE2M3},
    {"e2m1x2", Type::Float, 8, 2, floatE2M1},
});

std::optional<Type> findType(std::string_view name) {
  for (const Type &type : types)
    if (type.is(name))
      return type;
  return std::nullopt;
}

Type bitsType(unsigned bits) { return types.at(std::countr_zero(bits / 8)); }

} // namespace heddle::sim::ptx
