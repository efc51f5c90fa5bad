// The dialects that read Triton's IR.
#pragma once

#include "compiler/Upstream.h"

namespace heddle::tt {
/// `type` with another element type, whether it is a tensor or a scalar.
Type withElement(Type type, Type element);
Type maskTypeFor(Type type);
/// What a load through one pointer, or through a tensor of them, yields.
Type pointeesOf(Type pointers);

/// A .td file here declares the ops of several dialects. This gives one of them its own.
template <typename... Ops>
void addOwnOps(Dialect &dialect) {
  auto isOwn = [&](StringRef name) { return name.split('.').first == dialect.getNamespace(); };
  ((isOwn(Ops::getOperationName()) ? RegisteredOperationName::insert<Ops>(dialect) : void()), ...);
}
} // namespace heddle::tt

// clang-format off
#include "compiler/frontend/triton/TritonDialect.h.inc"
#include "compiler/frontend/triton/TritonGpuDialect.h.inc"
#include "compiler/frontend/triton/ProtonDialect.h.inc"
#include "compiler/frontend/triton/TritonEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/frontend/triton/TritonAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/frontend/triton/TritonTypes.h.inc"
#define GET_OP_CLASSES
#include "compiler/frontend/triton/TritonOps.h.inc"
// clang-format on
