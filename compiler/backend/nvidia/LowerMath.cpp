#include "compiler/backend/Math.h"
#include "compiler/backend/Passes.h"

namespace heddle::backend {
#define GEN_PASS_DEF_NVIDIALOWERMATH
#include "compiler/backend/Passes.h.inc"

namespace {

/// The intrinsic for an f32 op that may be approximated.
StringRef approximation(Operation *op) {
  return TypeSwitch<Operation *, StringRef>(op)
      .Case([](math::ExpOp) { return "llvm.nvvm.ex2.approx"; })
      .Case([](math::Exp2Op) { return "llvm.nvvm.ex2.approx.ftz"; })
      .Case([](math::SqrtOp) { return "llvm.nvvm.sqrt.approx.ftz.f"; })
      .Case([](math::RsqrtOp) { return "llvm.nvvm.rsqrt.approx.ftz.f"; })
      .Case([](arith::DivFOp) { return "llvm.nvvm.div.full"; })
      .Default(StringRef());
}

struct NvidiaLowerMath : impl::NvidiaLowerMathBase<NvidiaLowerMath> {
  void runOnOperation() override { lowerMath(getOperation(), approximation); }
};

} // namespace
} // namespace heddle::backend
