// A load or a store that TMA makes: its buffer, its boxes, and the code that places its window.
#pragma once

#include "compiler/layout/Boxes.h"
#include "compiler/tile/analysis/Window.h"

namespace heddle::tile {

struct TmaAccess {
  Window window;
  Layout shared;
  Boxes boxes;
  /// The kernel's new parameters. A store has the second if other accesses may come before or after
  /// it. The host passes a non-zero value if none of them touches the store's memory.
  Value map, isLeftAlone;

  /// Fills in `shared` and `boxes`, unless TMA cannot fill or drain a buffer for the tile.
  bool chooseBuffer();
  /// The window's dimensions, in the tensor map's order, each with its side of the box.
  SmallVector<std::pair<const Window::Dim *, int64_t>> mapDimensions() const;
  /// For a part of the tile that starts `shift` elements along the contiguous dimension.
  Value createWindow(ImplicitLocOpBuilder &b, RankedTensorType part, int64_t shift = 0) const;
  void explain() const;
};

/// A store's tile before its change of layout.
Value storedTile(StoreOp store);

/// A tile for which the loads have left no room goes in several rounds. `blocks` of the kernel must
/// still share a multiprocessor afterwards, if they did before.
void makeTmaStores(func::FuncOp kernel, ArrayRef<TmaAccess *> stores, int blocks);

} // namespace heddle::tile
