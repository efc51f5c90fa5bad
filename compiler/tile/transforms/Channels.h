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
  TmaAccess *bulk = nullptr;
  /// It is no operand of a product, and shares the channel of one that is.
  bool rides = false;
};

/// Whether it is a loop with no product in a further loop.
bool isInnermost(Operation *owner);
/// The stages that a load's ring asks for.
int stagesFor(LoadOp load);

/// Returns the barrier that follows the opening of the channels. If `blocks` is not zero, short
/// rings grow while that many blocks still fit on a multiprocessor.
BarrierOp makeChannels(func::FuncOp kernel, ArrayRef<Fill> fills, int blocks);

/// All that a producer must run.
Slice sliceOfFills(func::FuncOp kernel);

/// A role loads lengths and indices for itself, and may lag if it has no stage to fill. So the
/// consumers receive a stage with nothing in it before they write what it may have yet to read.
/// Returns the role's own steps.
SmallVector<Operation *> joinBeforeWrites(func::FuncOp kernel, const Slice &slice);

} // namespace heddle::tile
