// The plan of a single kernel: check what it was promised, and launch it on the caller's grid.
#pragma once

#include "compiler/Upstream.h"

namespace heddle {

/// Gives each tile or thread kernel a `plan.func` of its own name, unless the module has plans.
LogicalResult addKernelEntries(ModuleOp module);

} // namespace heddle
