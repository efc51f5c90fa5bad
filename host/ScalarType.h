// Numbers as a kernel's parameters and arrays hold them.
#pragma once

#include "host/Failure.h"

#include <optional>

namespace heddle::host {

/// Wide enough for every signed and unsigned 64-bit value.
using WideInteger = __int128;

struct ScalarType {
  enum Kind : uint8_t {
    Boolean,
    /// MLIR's integers have no sign, so both readings fit.
    Integer,
    Float,
    /// PTX's untyped bits, which take an integer, or an IEEE float of their width.
    Bits,
    /// Only of an array's elements. Each is two floats.
    Complex,
  };
  /// As `runtime::Parameter::type` spells it.
  std::string_view name;
  Kind kind;
  uint32_t bytes;

  /// These give a `runtime::Argument::value`, or nothing if the type cannot hold such a number.
  std::optional<uint64_t> fromInteger(WideInteger value) const;
  /// Rounds to nearest.
  std::optional<uint64_t> fromFloat(double value) const;

  /// The type of a complex number's parts. Any other type is its own.
  const ScalarType &part() const;

  /// The value of a float's bits.
  double toFloat(uint64_t bits) const;
};

const ScalarType *findScalarType(std::string_view name);

/// Refuses a type that the host cannot pass.
const ScalarType &scalarTypeOf(const runtime::Parameter &parameter);

} // namespace heddle::host
