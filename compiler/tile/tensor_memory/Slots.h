// Decides which tiles take turns in the same columns of tensor memory.
#pragma once

#include "compiler/tile/analysis/Ties.h"
#include "compiler/tile/ir/TensorMemory.h"

namespace heddle::tile {

/// Dots that add to one another's results, and the control flow that carries those.
struct Accumulator {
  SmallVector<DotOp> dots;
  SmallVector<Tie, 1> ties;
};

/// Columns, which one channel hands back and forth.
struct Slot {
  /// For operands, each is one dot with no ties.
  SmallVector<Accumulator, 1> tenants;
  int columns = 0;
};

/// From the fastest to the smallest.
enum class Packing : uint8_t {
  /// The dots of one loop have slots of their own, so that they can overlap.
  Apart,
  Packed,
  /// Accumulators wait in registers between their dots, so one slot serves all.
  Alone
};

struct Slots {
  Slots(func::FuncOp kernel, Packing packing);
  /// With one stage each.
  int columns() const;

  SmallVector<Slot, 2> accumulators, operands;
  int scaleColumns = 0;
};

/// The scales of a dot are copied while the one before still reads its own.
constexpr int scaleStages = 2;
BufferType tensorScalesFor(Value scales);

} // namespace heddle::tile
