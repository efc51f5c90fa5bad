// The dialects that read Triton's IR.
#pragma once

#include "compiler/Upstream.h"

namespace heddle::tt {
/// `type` with another element type, whether it is a tensor or a scalar.
Type withElement(Type type, Type element);
Type maskTypeFor(Type type);
/// What a load through one pointer, or through a tensor of them, yields.
Type pointeesOf(Type pointers);
} // namespace heddle::tt

// clang-format off
#include "compiler/frontend/triton/TritonDialect.h.inc"
#include "compiler/frontend/triton/TritonGpuDialect.h.inc"
#include "compiler/frontend/triton/TritonEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/frontend/triton/TritonAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/frontend/triton/TritonTypes.h.inc"
#define GET_OP_CLASSES
#include "compiler/frontend/triton/TritonOps.h.inc"
// clang-format on
