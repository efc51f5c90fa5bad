// Rewrites dots as work on slots, in a form that is right if each op ends before the next starts.
//
// Each dot, and each branch that carries its accumulator, first becomes a store to the slot and
// a load after it. A store of what was just loaded then goes, and so does one of zeros: in place of
// the tile, control flow carries whether the slot *holds* one.
#pragma once

#include "compiler/tile/tensor_memory/Slots.h"

namespace heddle::tile {

/// What an issuer starts for one dot.
struct Issue {
  TensorDotOp dot;
  /// The first copy of scales, or else the dot.
  Operation *first;
  /// What it reads of shared memory.
  SmallVector<Value> buffers;
  /// Marks where the schedule waited for the dot, or for the one before if it stays `inFlight`.
  Operation *wait;
  bool inFlight;
  /// Of the slot that has its accumulator.
  unsigned slot;
};

/// A slot's ops. Each takes its own view of the allocation.
struct Resident {
  AllocOp ring;
  SetVector<Operation *> accesses, dots;
  /// Whether nothing adds to a tile once threads have fetched it, so the next may go elsewhere.
  bool mayRotate = true;
};

/// The view of its slot that a load, a store or a dot's accumulator takes.
Operation *viewOf(Operation *op);
/// Whether `root` is or holds one of the ops.
bool holdsAny(Operation *root, const SetVector<Operation *> &ops);

struct Residents {
  /// The allocations go to `top`.
  Residents(const Slots &slots, ImplicitLocOpBuilder &top);

  SmallVector<Resident, 2> accumulators, operands;
  SmallVector<Issue, 2> issues;
};

} // namespace heddle::tile
