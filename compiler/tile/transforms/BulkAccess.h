// Rewrites loads and stores for the copy engine, in a form that is right but not yet fast: each
// stage is reserved, filled and received just before its first use. Schedules only move those ops.
#pragma once

#include "compiler/layout/Boxes.h"
#include "compiler/tile/analysis/Window.h"

namespace heddle::tile {

struct BulkAccess {
  Window window;
  Layout shared;
  Boxes boxes;
  /// The kernel's new parameter.
  Value map;

  /// The window's dimensions, in the tensor map's order, each with its side of the box.
  SmallVector<std::pair<const Window::Dim *, int64_t>> mapDimensions() const;
};

/// The op before which a load's tile is first needed. That is the load itself, unless the tile only
/// goes to one buffer.
Operation *firstNeedOf(LoadOp load);

/// Each fills in `shared` and `boxes`, unless the engine cannot fill or drain a buffer for the
/// tile.
bool chooseLoadBuffer(BulkAccess &load);
bool chooseStoreBuffer(BulkAccess &store);

void makeBulkLoads(func::FuncOp kernel, ArrayRef<BulkAccess *> loads);
/// A tile for which the loads have left no room goes in several rounds.
void makeBulkStores(func::FuncOp kernel, ArrayRef<BulkAccess *> stores);

} // namespace heddle::tile
