// Whether a load may run earlier than its source says. Every schedule asks here.
#pragma once

#include "compiler/tile/analysis/Scalars.h"

namespace heddle::tile {

class WriteOrder {
public:
  /// For loads that move within `scope`, or to just before it.
  explicit WriteOrder(Operation *scope);

  /// The writes, barriers and waits for other programs that may run before `place`.
  SmallVector<Operation *> before(Operation *place) const;
  /// Whether the load reads the same anywhere from the scope's start up to `place`.
  bool letsPass(LoadOp load, Operation *place) const;

private:
  SmallVector<Operation *> ops;
};

/// A store, or an atomic that cannot be a wait: loads of other memory may pass it.
bool onlyWrites(Operation *op);

/// Host code that is true only if two accesses touch no common byte in the whole launch: their
/// arrays lie in different allocations, or all their tiles lie in different ranges. Null if that
/// cannot be known.
Value testApart(HostCode &host, AccessInterface x, AccessInterface y);

} // namespace heddle::tile
