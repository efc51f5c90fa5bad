// Rewrites loads as channels, in a form that is right but not yet fast: each stage is reserved,
// filled, committed and received just before its first use. Schedules only move those ops.
#pragma once

#include "compiler/tile/analysis/Slice.h"
#include "compiler/tile/ir/Channel.h"
#include "compiler/tile/transforms/TmaAccess.h"

namespace heddle::tile {

struct Fill {
  LoadOp load;
  /// Null if threads copy the tile.
  TmaAccess *tma = nullptr;
  /// It is no operand of a dot, and rides along in the channel of one that is.
  bool rides = false;
};

/// Whether it is a loop with no dot in a further loop.
bool isInnermost(Operation *owner);
/// The stages that a load's ring asks for.
int stagesFor(LoadOp load);

/// Returns the barrier that follows the opening of the channels. If `blocks` is not zero, short
/// rings grow while that many blocks still fit on a multiprocessor.
BarrierOp makeChannels(func::FuncOp kernel, ArrayRef<Fill> fills, int blocks);

/// All that a producer must run.
Slice sliceOfFills(func::FuncOp kernel);

/// Gives a producer or an issuer its own copy of a part of the kernel. `role` stands directly in
/// the kernel, and shares the allocations before it.
void copyToRole(Operation *role, int warps, const Slice &slice);

/// A role loads lengths and indices for itself, and may lag if it has no stage to fill. The
/// consumers must not overwrite those before it has, so they first wait for an empty stage that it
/// commits. Returns the role's own steps.
SmallVector<Operation *> joinBeforeWrites(func::FuncOp kernel, const Slice &slice);

} // namespace heddle::tile
