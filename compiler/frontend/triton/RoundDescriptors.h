// Triton's `round_f32_to_tf32`, which is a property of a descriptor that comes from the host.
#pragma once

#include "compiler/frontend/triton/Triton.h"

namespace heddle::tt {

/// Rounds what is loaded through each parameter that has the attribute `tt.round_f32_to_tf32`.
LogicalResult roundDescriptorLoads(ModuleOp module);

} // namespace heddle::tt
