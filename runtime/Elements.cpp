#include "runtime/Elements.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <cmath>

namespace heddle::runtime {

using enum ElementType::Kind;

// Name, kind, bits; PJRT, DLPack, NCCL; NumPy, C, safetensors; format.
static constexpr auto types = std::to_array<ElementType>({
    {"i1", Boolean, 8, 1, 6, -1, "bool", "uint8_t", "BOOL"},
    {"i8", Integer, 8, 2, 0, 0, "int8", "int8_t", "I8"},
    {"i16", Integer, 16, 3, 0, -1, "int16", "int16_t", "I16"},
    {"i32", Integer, 32, 4, 0, 2, "int32", "int32_t", "I32"},
    {"i64", Integer, 64, 5, 0, 4, "int64", "int64_t", "I64"},
    {"ui8", Unsigned, 8, 6, 1, 1, "uint8", "uint8_t", "U8"},
    {"ui16", Unsigned, 16, 7, 1, -1, "uint16", "uint16_t", "U16"},
    {"ui32", Unsigned, 32, 8, 1, 3, "uint32", "uint32_t", "U32"},
    {"ui64", Unsigned, 64, 9, 1, 5, "uint64", "uint64_t", "U64"},
    {"f16", Float, 16, 10, 2, 6, "float16", "uint16_t", "F16", {10, 15, 0x7bff, 0x7e00}},
    {"f32", Float, 32, 11, 2, 7, "float32", "float", "F32"},
    {"f64", Float, 64, 12, 2, 8, "float64", "double", "F64"},
    {"bf16", Float, 16, 13, 4, 9, "bfloat16", "uint16_t", "BF16", {7, 127, 0x7f7f, 0x7fc0}},
    {"f8E5M2", Float, 8, 16, 12, -1, "float8_e5m2", "uint8_t", "F8_E5M2", {2, 15, 0x7b, 0x7e}},
    {"f8E4M3FN", Float, 8, 17, 10, -1, "float8_e4m3fn", "uint8_t", "F8_E4M3", {3, 7, 0x7e, 0x7f}},
    {"f8E5M2FNUZ", Float, 8, 19, 13, -1, "float8_e5m2fnuz", "uint8_t", "", {2, 16, 0x7f, 0x80}},
    {"f8E4M3FNUZ", Float, 8, 20, 11, -1, "float8_e4m3fnuz", "uint8_t", "", {3, 8, 0x7f, 0x80}},
    {"complex<f32>", Complex, 64, 14, 5, -1, "complex64", "float _Complex", "C64"},
    {"complex<f64>", Complex, 128, 15, 5, -1, "complex128", "double _Complex"},
    {"b8", Bits, 8},
    {"b16", Bits, 16, -1, -1, -1, "", "", "", {10, 15, 0x7bff, 0x7e00}},
    {"b32", Bits, 32},
    {"b64", Bits, 64},
    {"f8E4M3B11FNUZ", Opaque, 8, 18},
    {"i4", Opaque, 4, 21},
    {"ui4", Opaque, 4, 22},
    {"!stablehlo.token", Opaque, 0, 23},
    {"i2", Opaque, 8, 24},
    {"ui2", Opaque, 8, 25},
    {"f8E4M3", Opaque, 8, 26},
    {"f8E3M4", Opaque, 8, 27},
    {"f8E8M0FNU", Opaque, 8, 28},
    {"f4E2M1FN", Opaque, 4, 29},
});

std::span<const ElementType> elementTypes() { return types; }

const ElementType *findElementType(std::string_view name, std::string_view ElementType::*column) {
  const auto *found = std::ranges::find(types, name, column);
  return name.empty() || found == types.end() || found->kind == Opaque ? nullptr : found;
}

const ElementType *findElementType(uint8_t inDlpack, uint8_t bits) {
  for (const ElementType &type : types)
    if (type.inDlpack == inDlpack && type.bits == bits)
      return &type;
  return nullptr;
}

const ElementType &ElementType::part() const {
  return kind == Complex ? *findElementType(bits == 64 ? "f32" : "f64") : *this;
}

std::optional<uint64_t> ElementType::fromInteger(WideInteger value) const {
  if (kind == Float || kind == Complex)
    return fromFloat(static_cast<double>(value));
  WideInteger count = WideInteger{1} << (kind == Boolean ? 1 : bits);
  if (value < (kind == Boolean ? 0 : -count / 2) || value >= count)
    return std::nullopt;
  return static_cast<uint64_t>(value);
}

std::optional<uint64_t> ElementType::fromFloat(double value) const {
  auto bitsOf = [](double number) { return std::bit_cast<uint64_t>(number); };
  if ((kind == Float || kind == Bits) && bits >= 32)
    return bits == 32 ? std::bit_cast<uint32_t>(static_cast<float>(value)) : bitsOf(value);
  if (format.mantissaBits == 0)
    return std::nullopt;
  // Add a power of two whose ulp is the format's ulp at this exponent. The processor then rounds,
  // and leaves the significand in the sum's low bits.
  int exponent = std::clamp(int(bitsOf(value) >> 52 & 0x7ff) - 1023, 1 - format.bias, 255);
  auto power = std::bit_cast<double>(uint64_t(exponent - format.mantissaBits + 52 + 1023) << 52);
  uint64_t code = (uint64_t(exponent + format.bias - 1) << format.mantissaBits) +
                  (bitsOf(std::abs(value) + power) - bitsOf(power));
  // The code after the largest is infinity, or NaN in a format that has none.
  code = std::isnan(value) ? format.nan : std::min(code, format.largest + 1);
  // The FNUZ formats keep their NaN where a negative zero would be.
  uint64_t sign = uint64_t{std::signbit(value)} << (bits - 1);
  return code == 0 && sign == format.nan ? 0 : code | sign;
}

double ElementType::toFloat(uint64_t code) const {
  assert(kind == Float && "only a float's bits are a float");
  if (bits >= 32)
    return bits == 32 ? std::bit_cast<float>(uint32_t(code)) : std::bit_cast<double>(code);
  uint64_t magnitude = code % (1 << (bits - 1));
  int exponent = std::max(int(magnitude >> format.mantissaBits), 1);
  double value = std::ldexp(magnitude - ((exponent - 1) << format.mantissaBits),
                            exponent - format.bias - format.mantissaBits);
  if (code == format.nan || magnitude > format.largest)
    value = magnitude == format.largest + 1 && magnitude != format.nan ? INFINITY : NAN;
  return magnitude == code ? value : -value;
}

Status checkElementType(const Parameter &declared) {
  if (findElementType(declared.type))
    return {};
  return refusal(declared.location, "a value of type '", declared.type, "' cannot be passed");
}

Status onAnotherDevice(const Parameter &declared, const std::string &name, const Device &own) {
  return refusal(declared.location, name, " is on another device than the program (", own.name(),
                 ")");
}

Status measure(const ArrayView &array, const Parameter &declared, const std::string &name,
               uint64_t &bytes) {
  const ElementType *given = array.element;
  if (!given || (given->name != declared.type && given->signless() != declared.type))
    return refusal(declared.location, name, " must have elements of ", declared.type, ", but has ",
                   given ? given->name : "another type");

  int64_t count = 1;
  bool dense = true;
  for (size_t i = array.shape.size(); i-- > 0;) {
    dense &= !array.strides || array.shape[i] == 1 || array.strides[i] == count;
    if (array.shape[i] < 0 || __builtin_mul_overflow(count, array.shape[i], &count) ||
        count > INT64_MAX / 16)
      return refusal(declared.location, name, " cannot have the shape ", formatShape(array.shape));
  }
  if (!dense && count != 0)
    return refusal(declared.location, name, " must be contiguous, in row-major order");
  bytes = count * given->bytes();
  return {};
}

} // namespace heddle::runtime
