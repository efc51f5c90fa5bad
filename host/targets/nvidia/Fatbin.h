// NVIDIA's container for the code of several chips, which `cuModuleLoadData` takes.
#pragma once

#include "runtime/Bundle.h"

namespace heddle::host {

/// The images alone, without plans.
std::string writeFatbin(const runtime::Bundle &bundle);

} // namespace heddle::host
