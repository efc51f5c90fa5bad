// What memory an address or a buffer may stand for, and what an op does to it.
#pragma once

#include "compiler/tile/ir/Channel.h"

namespace heddle::tile {

/// The allocation that a buffer is all or part of. Null if it passes through control flow or into a
/// role, as only an author's own buffers do.
AllocOp allocationOf(Value buffer);
/// Every allocation of which the buffer may be a part, by any way.
SmallVector<AllocOp, 1> allocationsOf(Value buffer);
Value withoutViews(Value buffer);
/// The wait for a producer's stage that holds the buffer, or null.
ReceiveOp arrivalOf(Value buffer);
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

/// Work that goes on after the op that starts it, by the kind of wait that ends it.
enum class Background : uint8_t { None, Copy, TmaLoad, TmaStore, Dot, TensorWork };

struct BufferUse {
  Value buffer;
  bool writes;
  bool isMbarrier = false;
  Background starts = Background::None;
};
SmallVector<BufferUse, 2> bufferUsesOf(Operation *op);

struct Wait {
  Background ends = Background::None;
  /// Whether it leaves nothing of that kind running.
  bool drains = false;
};
/// A wait that an author has written, which names no buffers. It is empty for any other op.
Wait writtenWaitOf(Operation *op);

} // namespace heddle::tile
