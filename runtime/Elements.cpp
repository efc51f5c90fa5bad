#include "runtime/Elements.h"

#include <algorithm>

namespace heddle::runtime {
namespace {

// DLPack 1.1's codes.
constexpr uint8_t signedCode = 0, unsignedCode = 1, floatCode = 2, complexCode = 5;
constexpr std::array<ElementType, 19> types = {{
    {"i1", 6, 8, "uint8_t"},
    {"i8", signedCode, 8, "int8_t"},
    {"i16", signedCode, 16, "int16_t"},
    {"i32", signedCode, 32, "int32_t"},
    {"i64", signedCode, 64, "int64_t"},
    {"ui8", unsignedCode, 8, "uint8_t"},
    {"ui16", unsignedCode, 16, "uint16_t"},
    {"ui32", unsignedCode, 32, "uint32_t"},
    {"ui64", unsignedCode, 64, "uint64_t"},
    {"f8E4M3FN", 10, 8, "uint8_t"},
    {"f8E5M2", 12, 8, "uint8_t"},
    {"f8E4M3FNUZ", 11, 8, "uint8_t"},
    {"f8E5M2FNUZ", 13, 8, "uint8_t"},
    {"bf16", 4, 16, "uint16_t"},
    {"f16", floatCode, 16, "uint16_t"},
    {"f32", floatCode, 32, "float"},
    {"f64", floatCode, 64, "double"},
    {"complex<f32>", complexCode, 64, "float _Complex"},
    {"complex<f64>", complexCode, 128, "double _Complex"},
}};

template <typename Test>
const ElementType *findIf(Test test) {
  const auto *found = std::ranges::find_if(types, test);
  return found == types.end() ? nullptr : found;
}

} // namespace

const ElementType *findElementType(std::string_view name) {
  return findIf([&](const ElementType &type) { return type.name == name; });
}

const ElementType *findElementType(uint8_t code, uint8_t bits) {
  return findIf([&](const ElementType &type) { return type.code == code && type.bits == bits; });
}

Status requireElementType(const Parameter &declared, const ElementType *&type) {
  if ((type = findElementType(declared.type)))
    return {};
  return {Status::Refused,
          errorAt(declared.location, "a value of type '" + declared.type + "' cannot be passed")};
}

Status measure(const ArrayView &array, const Parameter &declared, const std::string &name,
               uint64_t &bytes) {
  auto refuse = [&](const std::string &text) {
    return Status{Status::Refused, errorAt(declared.location, name + text)};
  };
  // MLIR's plain integers have no sign, so they take either.
  std::string given(array.element ? array.element->name : "another type");
  if (given != declared.type && given != "u" + declared.type)
    return refuse(" must have elements of " + declared.type + ", but has " + given);

  int64_t count = 1;
  bool dense = true;
  for (size_t i = array.shape.size(); i-- > 0;) {
    dense &= !array.strides || array.shape[i] == 1 || array.strides[i] == count;
    if (array.shape[i] < 0 || __builtin_mul_overflow(count, array.shape[i], &count) ||
        count > INT64_MAX / 16)
      return refuse(" cannot have the shape " + formatShape(array.shape));
  }
  if (!dense && count != 0)
    return refuse(" must be contiguous, in row-major order");
  bytes = count * (array.element->bits / 8);
  return {};
}

} // namespace heddle::runtime
