#pragma once

#include "compiler/Upstream.h"

namespace heddle::backend {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/backend/Passes.h.inc"
} // namespace heddle::backend
