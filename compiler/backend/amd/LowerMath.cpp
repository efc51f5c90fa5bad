#include "compiler/backend/Math.h"
#include "compiler/backend/Passes.h"

namespace heddle::backend {
#define GEN_PASS_DEF_AMDLOWERMATH
#include "compiler/backend/Passes.h.inc"

namespace {

/// The chip's own instructions flush subnormals, as PTX's do but for `exp`.
StringRef approximation(Operation *op) {
  return TypeSwitch<Operation *, StringRef>(op)
      .Case([](math::ExpOp) { return "llvm.exp2"; })
      .Case([](math::Exp2Op) { return "llvm.amdgcn.exp2"; })
      .Case([](math::SqrtOp) { return "llvm.amdgcn.sqrt"; })
      .Case([](math::RsqrtOp) { return "llvm.amdgcn.rsq"; })
      .Default(StringRef());
}

struct AmdLowerMath : impl::AmdLowerMathBase<AmdLowerMath> {
  void runOnOperation() override { lowerMath(getOperation(), approximation); }
};

} // namespace
} // namespace heddle::backend
