// Scalar math that needs no library.
#include "compiler/backend/Passes.h"

#include <numbers>

namespace heddle::backend {

static void lower(Operation *op, const llvm::StringMap<StringRef> &approximations) {
  // By name, since upstream's conversion refuses the LLVM dialect's own ops for these.
  static const llvm::StringMap<StringRef> exact = {
      {"absf", "llvm.fabs"},      {"absi", "llvm.abs"},          {"ctpop", "llvm.ctpop"},
      {"ctlz", "llvm.ctlz"},      {"cttz", "llvm.cttz"},         {"floor", "llvm.floor"},
      {"ceil", "llvm.ceil"},      {"trunc", "llvm.trunc"},       {"roundeven", "llvm.roundeven"},
      {"fma", "llvm.fma"},        {"copysign", "llvm.copysign"}, {"sqrt", "llvm.sqrt"},
      {"maxnumf", "llvm.maxnum"}, {"minnumf", "llvm.minnum"}};
  Type type = op->getResult(0).getType();
  if (!type.isIntOrFloat() && !isa<math::FmaOp>(op))
    return;
  auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
  auto flags = flagged ? flagged.getFastMathFlagsAttr() : nullptr;
  StringRef own = op->getName().stripDialect(), name;
  if (flags && bitEnumContainsAll(flags.getValue(), arith::FastMathFlags::afn) && type.isF32())
    name = approximations.lookup(own);
  else if (auto divide = dyn_cast<arith::DivFOp>(op))
    divide.setFastmath(bitEnumClear(divide.getFastmath(), arith::FastMathFlags::afn));
  if (name.empty() && (name = exact.lookup(own)).empty())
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

void lowerMath(gpu::GPUModuleOp module, const llvm::StringMap<StringRef> &approximations) {
  module.walk([&](Operation *op) {
    if (isa_and_nonnull<math::MathDialect>(op->getDialect()) ||
        isa<arith::DivFOp, arith::MaxNumFOp, arith::MinNumFOp>(op))
      lower(op, approximations);
  });
}

} // namespace heddle::backend
