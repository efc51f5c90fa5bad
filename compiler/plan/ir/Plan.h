// The plan dialect.
#pragma once

#include "compiler/Upstream.h"

// clang-format off
#include "compiler/plan/ir/PlanDialect.h.inc"
#include "compiler/plan/ir/PlanEnums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/plan/ir/PlanTypes.h.inc"
#define GET_OP_CLASSES
#include "compiler/plan/ir/PlanOps.h.inc"
// clang-format on

namespace heddle::plan {

/// On a kernel: few calls reach it, so the JIT compiles it only when one does.
constexpr StringLiteral fallbackAttr = "plan.fallback";
/// On a launch: its kernel is a fallback that this compilation has left out.
constexpr StringLiteral deferredAttr = "plan.deferred";
/// On a `plan.func`: the only block size that a caller may ask for.
constexpr StringLiteral blockAttr = "plan.block";
/// On a `plan.func`'s address parameter.
constexpr StringLiteral pointeeAttr = "plan.pointee";

/// Every launch of a kernel, which may be at the tile or the thread level.
SmallVector<LaunchOp> launchesOf(FunctionOpInterface kernel);

/// An i64 constant.
Value constant(ImplicitLocOpBuilder &b, int64_t value);
/// The address that many bytes further on.
Value offset(ImplicitLocOpBuilder &b, Value address, Value bytes);

} // namespace heddle::plan
