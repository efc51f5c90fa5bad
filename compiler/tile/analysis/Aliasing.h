// What memory an address or a buffer may stand for.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

/// The allocation that a buffer is all or part of. Buffers never pass through control flow.
AllocOp allocationOf(Value buffer);
/// Whether the buffer is reached through `tile.stage`.
bool isRingStage(Value buffer);
/// Every op that uses the buffer or a part of it.
SmallVector<Operation *> usersOfBuffer(Value buffer);

/// The kernel's parameters that an address may derive from. Different parameters may still point
/// to the same memory.
struct Origins {
  llvm::SmallSetVector<Value, 2> parameters;
  /// The address may also have been loaded, or made from an integer.
  bool unknown = false;

  bool mayShare(const Origins &other) const;
};
Origins originsOf(Value address);

/// Whether a load must stay behind the op: a write, a barrier, or a read that may be a wait.
bool ordersLoads(Operation *op);
/// Whether `earlier` may run before `later` in one program.
bool mayPrecede(Operation *earlier, Operation *later);

} // namespace heddle::tile
