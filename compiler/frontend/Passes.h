#pragma once

#include "compiler/Upstream.h"

namespace heddle::frontend {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/frontend/Passes.h.inc"
} // namespace heddle::frontend
