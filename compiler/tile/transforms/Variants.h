// A kernel and a faster copy of it, between which each launch chooses on the host.
#pragma once

#include "compiler/plan/ir/Plan.h"
#include "compiler/tile/analysis/HostCode.h"

namespace heddle::tile {

/// Values of a kernel's host code, as they are at one launch.
SmallVector<Value> valuesAt(ImplicitLocOpBuilder &b, plan::LaunchOp launch, HostCode &host,
                            ValueRange values);
/// Whether all the conditions hold at the launch. A constant if its operands decide that.
Value holdAt(plan::LaunchOp launch, HostCode &host, ValueRange conditions);
/// Returns a launch of `fast`, which takes the other's place if the test is true.
plan::LaunchOp launchInstead(plan::LaunchOp launch, Value test, func::FuncOp fast);

/// Adds a copy of the kernel before it, to be made faster.
func::FuncOp makeVariant(func::FuncOp kernel, SymbolTable &symbols, StringRef suffix);
/// Adds a copy of the kernel, which the JIT compiles only when a launch needs it.
func::FuncOp makeFallback(func::FuncOp kernel, SymbolTable &symbols, StringRef suffix);

/// A condition of a faster variant, and what a launch that fails it is told.
struct Guard {
  Value condition;
  Location place;
  StringRef failure;
};

/// Has `fast` take a launch's place where all guards hold. Returns the launch of `fast`.
plan::LaunchOp launchUnderGuards(plan::LaunchOp launch, HostCode &host, ArrayRef<Guard> guards,
                                 func::FuncOp fast);

} // namespace heddle::tile
