// The tile dialect's ops for tensor memory. See TensorMemoryOps.td.
#pragma once

#include "compiler/layout/TensorMemory.h"
#include "compiler/tile/ir/Explicit.h"

#define GET_OP_CLASSES
#include "compiler/tile/ir/TensorMemoryOps.h.inc"

namespace heddle::tile {

bool isInTensorMemory(Value value);
/// Of one stage.
inline int columnsOf(BufferType type) { return int(type.getStageBytes() / tensorColumnBytes); }
/// Where an MMA has a matrix. Only an operand is `packed`.
BufferType tensorBufferFor(RankedTensorType tile, bool packed);

/// Has the kernel take its columns at `b`, which a barrier must follow, and return them at its end.
void openTensorMemory(ImplicitLocOpBuilder &b, func::FuncOp kernel);

} // namespace heddle::tile
