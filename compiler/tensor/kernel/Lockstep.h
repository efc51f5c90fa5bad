// Turns scalar code into a tile kernel that one block runs in lockstep.
#pragma once

#include "compiler/Upstream.h"

namespace heddle::fused {

/// On an `scf.for` of step one whose iterations are independent: the most that it has.
constexpr StringLiteral sweepAttr = "lockstep.sweep";
/// On a sweep that carries totals, which start neutral: the name of the op that adds to each.
constexpr StringLiteral combinerAttr = "lockstep.combiner";

/// The function takes sizes and flat memrefs. Each sweep becomes an axis of a tile of at most
/// `tileSize` elements, and all else is done once, in order. Sweeps nest two deep, and the only
/// other region within one is that of an `scf.if` without results.
OwningOpRef<func::FuncOp> writeInLockstep(func::FuncOp scalarCode, Type indexType, int warps,
                                          int64_t tileSize);

} // namespace heddle::fused
