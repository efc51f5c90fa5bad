// Scalar math that needs no library.
#pragma once

#include "compiler/Upstream.h"

namespace heddle::backend {

/// `approximation` names the intrinsic for an f32 op that may be approximated, if there is one.
/// That for `exp` takes a power of two.
void lowerMath(gpu::GPUModuleOp module, function_ref<StringRef(Operation *)> approximation);

} // namespace heddle::backend
