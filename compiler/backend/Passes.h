// The vendors' passes, and the parts that several of them share.
#pragma once

#include "compiler/Upstream.h"
#include "compiler/chip/Chip.h"

namespace heddle::backend {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/backend/Passes.h.inc"

/// Picks intrinsics for the scalar math that needs no library. `approximations` has them, by the
/// op's name, for f32 ops that may be approximated. That for `exp` takes a power of two.
void lowerMath(gpu::GPUModuleOp module, const llvm::StringMap<StringRef> &approximations);

/// A vendor's ops for a warp. Fragments are lists of elements.
struct WarpOps {
  SmallVector<Value> (*multiply)(ImplicitLocOpBuilder &, const MatrixInstruction &,
                                 ArrayRef<Value> a, ArrayRef<Value> b, ArrayRef<Value> c);
  void (*synchronize)(ImplicitLocOpBuilder &);
};

/// Puts a hand-written kernel's `vector.contract` on a warp's matrix instructions.
void distributeContractions(gpu::GPUModuleOp module, bool allowTf32, const WarpOps &ops);

} // namespace heddle::backend
