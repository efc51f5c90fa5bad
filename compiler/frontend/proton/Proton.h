// The dialect of Triton's profiler.
#pragma once

#include "compiler/Upstream.h"

// clang-format off
#include "compiler/frontend/proton/ProtonDialect.h.inc"
#include "compiler/frontend/proton/ProtonEnums.h.inc"
#define GET_OP_CLASSES
#include "compiler/frontend/proton/ProtonOps.h.inc"
// clang-format on
