// The one table of element types: how each library names them, and how they hold numbers.
#pragma once

#include "runtime/Call.h"

#include <optional>

namespace heddle::runtime {

/// Wide enough for every signed and unsigned 64-bit value.
using WideInteger = __int128;

struct ElementType {
  enum Kind : uint8_t {
    Boolean,
    /// MLIR's plain integers have no sign, so they take numbers and arrays of either.
    Integer,
    Unsigned,
    Float,
    /// Only of an array's elements. Each is two floats.
    Complex,
    /// PTX's untyped bits, which take an integer, or an IEEE float of their width.
    Bits,
    /// Only JAX has arrays of it, and the runtime moves their bytes.
    Opaque,
  };
  /// As MLIR and `Parameter::type` spell it.
  std::string_view name;
  Kind kind;
  /// What an element takes on the device.
  uint8_t bits;
  /// A `PJRT_Buffer_Type`, a `DLDataTypeCode` and an `ncclDataType_t`, or -1.
  int8_t inPjrt = -1, inDlpack = -1, inNccl = -1;
  /// PyTorch and ml_dtypes have NumPy's names. Where C lacks the type, an integer holds its bits.
  std::string_view inNumpy, inC, inSafetensors;
  /// For a float of up to 16 bits. `largest` and `nan` are the bits of the largest finite value and
  /// of a quiet NaN.
  struct {
    int mantissaBits, bias;
    uint64_t largest, nan;
  } format = {};

  /// On the host, where each element has at least a byte.
  uint32_t bytes() const { return (bits + 7) / 8; }
  /// The type of a complex number's parts. Any other type is its own.
  const ElementType &part() const;
  /// "i8" for both that and "ui8".
  std::string_view signless() const { return name.substr(kind == Unsigned); }

  /// These give an `Argument::value`, or nothing if the type cannot hold such a number.
  std::optional<uint64_t> fromInteger(WideInteger value) const;
  /// Rounds to nearest, ties to even. An overflow gives infinity, or NaN in a format without one.
  std::optional<uint64_t> fromFloat(double value) const;
  /// The value of a float's bits.
  double toFloat(uint64_t code) const;
};

std::span<const ElementType> elementTypes();

/// These give null if there is no such type, or it is opaque.
const ElementType *findElementType(std::string_view name,
                                   std::string_view ElementType::*column = &ElementType::name);
const ElementType *findElementType(uint8_t inDlpack, uint8_t bits);

/// Refuses a parameter or a result whose type they do not find.
Status checkElementType(const Parameter &declared);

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
Status onAnotherDevice(const Parameter &declared, const std::string &name, const Device &own);

} // namespace heddle::runtime
