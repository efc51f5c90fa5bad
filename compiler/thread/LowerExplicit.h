// The ops of tile/ir/ExplicitOps.td.
#pragma once

#include "compiler/thread/Lowering.h"
#include "compiler/tile/ir/Explicit.h"

namespace heddle::thread {

/// Returns false for an op of another family.
bool lowerRoleOp(Lowering &lowering, Operation *op);
void lowerSharedIndex(Lowering &lowering, tile::SharedIndexOp op);
void lowerThreadCall(Lowering &lowering, tile::ThreadCallOp op);

} // namespace heddle::thread
