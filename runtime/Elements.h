// The element types of arrays, as MLIR, DLPack and C name them.
#pragma once

#include "runtime/Call.h"

namespace heddle::runtime {

struct ElementType {
  std::string_view name;
  /// A `DLDataTypeCode`.
  uint8_t code;
  uint8_t bits;
  /// For a type that C lacks, the integer that holds its bits.
  std::string_view inC;
};

const ElementType *findElementType(std::string_view name);
const ElementType *findElementType(uint8_t code, uint8_t bits);

/// Refuses a parameter or a result of any other type.
Status requireElementType(const Parameter &declared, const ElementType *&type);

/// An array as DLPack describes it.
struct ArrayView {
  uint64_t address = 0;
  /// Null if Heddle has no such type.
  const ElementType *element = nullptr;
  std::span<const int64_t> shape;
  /// In elements. Null stands for dense and row-major.
  const int64_t *strides = nullptr;
};

/// Checks that an array is dense and row-major, with the declared elements, and gives its size.
/// `name` is for messages: "argument 2".
Status measure(const ArrayView &array, const Parameter &declared, const std::string &name,
               uint64_t &bytes);

} // namespace heddle::runtime
