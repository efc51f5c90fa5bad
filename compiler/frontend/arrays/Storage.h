// The element types that no kernel holds as such, and how their arrays lie in memory.
//
// The narrow types are numbers of two or four bits, and the floats of eight bits that not every
// chip converts. A wider type carries the value, and each op that could leave its range is rounded
// again. In memory, such an array is bytes. Two elements of four bits share one along the last
// dimension, the earlier in the low bits, and a row of odd length ends in four zero bits.
//
// Within a program, a complex array is two real ones. In memory, the parts of each number are
// neighbours, in the one tensor that `array::complexAttr` describes.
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

/// The type in memory of an argument or a result that the source declares.
Type storedType(ScalarBuilder &b, Type declared);
Array toMemory(Array values, Type declared);
Array fromMemory(Array stored, Type declared);

} // namespace heddle::frontend
