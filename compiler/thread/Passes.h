#pragma once

#include "compiler/Upstream.h"

namespace heddle::thread {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/thread/Passes.h.inc"
} // namespace heddle::thread
