// Within a program, a complex array is two real ones. Outside it, the parts of each number are
// neighbours, in the one tensor that `array::complexAttr` describes.
#pragma once

#include "compiler/frontend/arrays/Program.h"

namespace heddle::frontend {

RankedTensorType interleavedType(Type tensor);
Array interleave(Array numbers);
Array deinterleave(Array pairs);

} // namespace heddle::frontend
