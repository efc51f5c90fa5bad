// The tile dialect's ops for tensor memory. See TensorMemoryOps.td.
#pragma once

#include "compiler/layout/TensorMemory.h"
#include "compiler/tile/ir/Explicit.h"

#define GET_OP_CLASSES
#include "compiler/tile/ir/TensorMemoryOps.h.inc"

namespace heddle::tile {

bool isInTensorMemory(Value value);
/// Whether both operands are pairs of 4-bit floats, without padding.
bool multipliesFloat4(TensorDotOp op);
/// Of one stage.
inline int columnsOf(BufferType type) { return int(type.getStageBytes() / tensorColumnBytes); }
/// Where an MMA has a matrix. Only an operand is `packed`.
BufferType tensorBufferFor(RankedTensorType tile, bool packed);

/// Has the kernel take its columns at `b`, which a barrier must follow, and return them at its end.
OpenTensorMemoryOp openTensorMemory(ImplicitLocOpBuilder &b, Operation *kernel);
/// That of the kernel which is or holds `op`, or null.
OpenTensorMemoryOp openingOf(Operation *op);
/// Whether it is an MMA or a copy for both blocks of a pair.
bool worksForPair(Operation *op);

} // namespace heddle::tile
