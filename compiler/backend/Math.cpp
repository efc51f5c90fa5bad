#include "compiler/backend/Math.h"

#include <numbers>

namespace heddle::backend {

/// By name, since upstream's conversion refuses the LLVM dialect's own ops for these.
static StringRef exactIntrinsic(Operation *op) {
  return TypeSwitch<Operation *, StringRef>(op)
      .Case([](math::AbsFOp) { return "llvm.fabs"; })
      .Case([](math::AbsIOp) { return "llvm.abs"; })
      .Case([](math::CtPopOp) { return "llvm.ctpop"; })
      .Case([](math::CountLeadingZerosOp) { return "llvm.ctlz"; })
      .Case([](math::CountTrailingZerosOp) { return "llvm.cttz"; })
      .Case([](math::FloorOp) { return "llvm.floor"; })
      .Case([](math::CeilOp) { return "llvm.ceil"; })
      .Case([](math::TruncOp) { return "llvm.trunc"; })
      .Case([](math::RoundEvenOp) { return "llvm.roundeven"; })
      .Case([](math::FmaOp) { return "llvm.fma"; })
      .Case([](math::CopySignOp) { return "llvm.copysign"; })
      .Case([](math::SqrtOp) { return "llvm.sqrt"; })
      .Case([](arith::MaxNumFOp) { return "llvm.maxnum"; })
      .Case([](arith::MinNumFOp) { return "llvm.minnum"; })
      .Default(StringRef());
}

static void lower(Operation *op, function_ref<StringRef(Operation *)> approximation) {
  Type type = op->getNumResults() == 1 ? op->getResult(0).getType() : Type();
  if (!type || !(type.isIntOrFloat() || isa<math::FmaOp>(op)))
    return;
  auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
  auto flags = flagged ? flagged.getFastMathFlagsAttr() : nullptr;
  StringRef name;
  if (flags && bitEnumContainsAll(flags.getValue(), arith::FastMathFlags::afn) && type.isF32())
    name = approximation(op);
  else if (auto divide = dyn_cast<arith::DivFOp>(op))
    divide.setFastmath(bitEnumClear(divide.getFastmath(), arith::FastMathFlags::afn));
  if (name.empty() && (name = exactIntrinsic(op)).empty())
    return;

  ImplicitLocOpBuilder b(op->getLoc(), op);
  SmallVector<Value> operands(op->getOperands());
  if (isa<math::ExpOp>(op)) {
    Value scale = arith::ConstantOp::create(b, b.getF32FloatAttr(std::numbers::log2e_v<float>));
    operands[0] = arith::MulFOp::create(b, operands[0], scale);
  }
  if (isa<math::AbsIOp, math::CountLeadingZerosOp, math::CountTrailingZerosOp>(op))
    operands.push_back(arith::ConstantIntOp::create(b, /*value=*/0, /*width=*/1));
  op->replaceAllUsesWith(LLVM::CallIntrinsicOp::create(b, type, b.getStringAttr(name), operands));
  op->erase();
}

void lowerMath(gpu::GPUModuleOp module, function_ref<StringRef(Operation *)> approximation) {
  module.walk([&](Operation *op) { lower(op, approximation); });
}

} // namespace heddle::backend
