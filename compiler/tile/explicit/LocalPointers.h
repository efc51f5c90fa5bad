// Finds which accesses reach which local buffers, and turns their pointers into offsets.
#pragma once

#include "compiler/tile/ir/Explicit.h"

namespace heddle::tile {

/// The memory of all local buffers that some pointer may reach.
struct LocalMemory {
  /// Where it is to be allocated.
  Operation *place = nullptr;
  int64_t bytes = 0;
  /// The addresses of accesses, and the arguments of thread functions. Each is now an i32 count of
  /// bytes, so its op is invalid until the caller has replaced it. An access has its `run`.
  SmallVector<OpOperand *> uses;
};

/// Reports a pointer that is put to any other use, or that may also point to global memory.
FailureOr<SmallVector<LocalMemory>> replaceLocalPointers(func::FuncOp kernel);

} // namespace heddle::tile
