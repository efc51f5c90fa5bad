#include "compiler/backend/Passes.h"

#include <numbers>

namespace heddle::backend {
#define GEN_PASS_DEF_NVIDIALOWERMATH
#include "compiler/backend/Passes.h.inc"

namespace {

Value approximate(ImplicitLocOpBuilder &b, Operation *op) {
  StringRef name = TypeSwitch<Operation *, StringRef>(op)
                       .Case([](math::ExpOp) { return "ex2.approx"; })
                       .Case([](math::Exp2Op) { return "ex2.approx.ftz"; })
                       .Case([](math::SqrtOp) { return "sqrt.approx.ftz.f"; })
                       .Case([](math::RsqrtOp) { return "rsqrt.approx.ftz.f"; })
                       .Case([](arith::DivFOp) { return "div.full"; })
                       .Default(StringRef());
  if (name.empty())
    return {};
  SmallVector<Value> operands(op->getOperands());
  if (isa<math::ExpOp>(op))
    operands[0] = arith::MulFOp::create(
        b, operands[0],
        arith::ConstantOp::create(b, b.getF32FloatAttr(std::numbers::log2e_v<float>)));
  return LLVM::CallIntrinsicOp::create(b, b.getF32Type(), b.getStringAttr("llvm.nvvm." + name),
                                       operands)
      .getResult(0);
}

Value exact(ImplicitLocOpBuilder &b, Operation *op) {
  auto as = [&]<typename Op>() -> Value {
    return Op::create(b, op->getResultTypes(), op->getOperands());
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](math::AbsFOp) { return as.operator()<LLVM::FAbsOp>(); })
      .Case([&](math::FloorOp) { return as.operator()<LLVM::FFloorOp>(); })
      .Case([&](math::CeilOp) { return as.operator()<LLVM::FCeilOp>(); })
      .Case([&](math::TruncOp) { return as.operator()<LLVM::FTruncOp>(); })
      .Case([&](math::RoundEvenOp) { return as.operator()<LLVM::RoundEvenOp>(); })
      .Case([&](math::FmaOp) { return as.operator()<LLVM::FMAOp>(); })
      .Case([&](math::CopySignOp) { return as.operator()<LLVM::CopySignOp>(); })
      .Case([&](math::SqrtOp) { return as.operator()<LLVM::SqrtOp>(); })
      .Case([&](arith::DivFOp) { return as.operator()<LLVM::FDivOp>(); })
      .Case([&](arith::MaxNumFOp) { return as.operator()<LLVM::MaxNumOp>(); })
      .Case([&](arith::MinNumFOp) { return as.operator()<LLVM::MinNumOp>(); })
      .Case([&](math::AbsIOp abs) {
        return LLVM::AbsOp::create(b, abs.getType(), abs.getOperand(), /*is_int_min_poison=*/false);
      })
      .Default(Value());
}

struct NvidiaLowerMath : impl::NvidiaLowerMathBase<NvidiaLowerMath> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      if (op->getNumResults() != 1 || !op->getResult(0).getType().isIntOrFloat())
        return;
      ImplicitLocOpBuilder b(op->getLoc(), op);
      auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
      auto flags = flagged ? flagged.getFastMathFlagsAttr() : nullptr;
      bool mayApproximate = flags &&
                            bitEnumContainsAll(flags.getValue(), arith::FastMathFlags::afn) &&
                            op->getResult(0).getType().isF32();
      Value lowered = mayApproximate ? approximate(b, op) : Value();
      if (!lowered)
        lowered = exact(b, op);
      if (!lowered)
        return;
      op->getResult(0).replaceAllUsesWith(lowered);
      op->erase();
    });
  }
};

} // namespace
} // namespace heddle::backend
