// Numbers of two or four bits, and the floats of eight bits that not every chip converts. No kernel
// holds one as such: a wider type carries its value, and each op that could leave its range is
// rounded again.
//
// As an argument or a result, such an array is bytes. Two elements of four bits share one along
// the last dimension, the earlier in the low bits, and a row of odd length ends in four zero bits.
#pragma once

#include "compiler/frontend/arrays/Program.h"

namespace heddle::frontend {

bool isNarrow(Type element);
/// Any other type carries itself.
Type carrierOf(Type element);

/// The bits, as a `ui8`, of a number of any type once it is converted to the narrow one.
Scalar encode(Scalar number, Type narrow);
Scalar decode(Scalar bits, Type narrow);
/// A constant, or a tensor of them, in the type that carries it.
Attribute widenConstant(Attribute value);

/// The type of the bytes of an argument or a result.
RankedTensorType packedType(Type tensor);
Array unpack(Array bytes, Type tensor);
Array pack(Array values, Type tensor);

} // namespace heddle::frontend
