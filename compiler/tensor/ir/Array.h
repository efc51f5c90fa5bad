// The normal form of a tensor program: what every front end makes, and all that fusion reads.
//
// A program is one function on ranked tensors of signless integers and floats. An argument or a
// result that was unsigned has `unsignedAttr`. The function holds only:
//
//   - `linalg.generic`, for all work on elements. Its parallel loops come first, and are the
//     dimensions of each result, in order. Each dimension of an input is one loop, or the constant
//     zero. Any other access is an `array.read` in the body.
//   - `tensor.empty`, the `outs` of a generic without reduction loops, which never reads them.
//     A reduction's `outs` hold its first totals, and its body yields one `array.combine`, which
//     alone uses them.
//   - `array.reshape`, `array.scatter`, `array.scan`, `array.sort`, and constants whose elements
//     are not all equal. A scatter that writes every element may go into a `tensor.empty`.
//   - `array.launch`, of a tile kernel that stands beside the function.
//   - Host arithmetic on `index` and `i1`, from `tensor.dim` and from `tensor.extract` of a tensor
//     of rank 0, which is the only read of the device. Sizes known to be equal are one value.
//   - `array.assert`, `array.call_host`, `scf.if`, `scf.for` and `scf.while`.
//
// A body is scalar `arith` and `math`, `linalg.index`, `array.read`, `array.until`, host values,
// and `scf.for` loops whose bounds are the same for every element.
#pragma once

#include "compiler/Upstream.h"

// clang-format off
#include "compiler/tensor/ir/ArrayDialect.h.inc"
#define GET_OP_CLASSES
#include "compiler/tensor/ir/ArrayOps.h.inc"
// clang-format on

namespace heddle::array {
constexpr StringLiteral unsignedAttr = "array.unsigned";
/// Marks an argument or a result that is complex to the caller. Two f32 are one i64, with the real
/// part in the low bits. Two f64 are a further, last dimension.
constexpr StringLiteral complexAttr = "array.complex";
/// Marks an argument that takes an array of any rank: flat if it is declared with rank 1, and else
/// with ones before its shape. On a result, it lists the arguments whose highest rank that has.
constexpr StringLiteral unrankedAttr = "array.unranked";

/// On a reshape: nothing is fused, merged or moved across it. No two have the same number.
constexpr StringLiteral barrierAttr = "array.barrier";

/// What the program says of a sum of products. It stands on the multiplication.
enum class Precision : uint8_t {
  /// Exact products, unless the compiler's options allow tf32.
  Default,
  /// Exact products, whatever the options.
  Highest,
  /// Operands of f32 may lose their low 13 bits.
  Tf32,
  /// Products of 8-bit floats may be summed in fewer bits than f32 has.
  ShortSums,
};
Precision precisionOf(Operation *op);
void setPrecision(Operation *op, Precision precision);
} // namespace heddle::array
