// Which values of a hand-written kernel are the same in all lanes of a warp. A block's x extent is
// taken to be whole warps.
#pragma once

#include "compiler/Upstream.h"

namespace heddle::thread {

class LaneUniformity {
public:
  LaneUniformity(gpu::GPUFuncOp kernel, int warpSize);

  bool isUniform(Value value) const { return !varying.contains(value); }
  /// Whether all lanes of a warp reach the op together.
  bool isConverged(Operation *op) const;

private:
  bool varies(Operation *op) const;
  bool dropsLane(Operation *op) const;

  int warpSize;
  DenseSet<Value> varying;
};

} // namespace heddle::thread
