#pragma once

#include "compiler/Upstream.h"

namespace heddle {

/// From a function of parallel loops on memrefs to a `gpu.module` and a plan.
void addLoopPasses(OpPassManager &passes, StringRef entry);

} // namespace heddle
