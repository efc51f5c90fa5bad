// A hand-written kernel's `vector.contract`, on a warp's matrix instructions.
#pragma once

#include "compiler/Upstream.h"
#include "compiler/chip/Chip.h"

namespace heddle::backend {

/// A vendor's ops. Fragments are lists of elements.
struct WarpOps {
  std::function<SmallVector<Value>(ImplicitLocOpBuilder &, const MatrixInstruction &,
                                   ArrayRef<Value> a, ArrayRef<Value> b, ArrayRef<Value> sums)>
      multiply;
  std::function<void(ImplicitLocOpBuilder &)> synchronize;
};

void distributeContractions(gpu::GPUModuleOp module, bool allowTf32, const WarpOps &ops);

} // namespace heddle::backend
