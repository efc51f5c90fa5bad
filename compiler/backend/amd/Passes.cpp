// The small passes that put AMD's ops and intrinsics into a kernel's code.
#include "compiler/backend/Passes.h"

#include "compiler/backend/amd/Libraries.h"
#include "compiler/tile/ir/Kernel.h"

#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace heddle::backend {
#define GEN_PASS_DEF_AMDDISTRIBUTECONTRACTIONS
#define GEN_PASS_DEF_AMDLOWERASSERTS
#define GEN_PASS_DEF_AMDLOWERMATH
#include "compiler/backend/Passes.h.inc"

namespace {

Value join(ImplicitLocOpBuilder &b, ArrayRef<Value> elements) {
  if (elements.size() == 1)
    return elements[0];
  return vector::FromElementsOp::create(
      b, VectorType::get(std::ssize(elements), elements[0].getType()), elements);
}

// The hardware's first operand is B: see the chip's description.
SmallVector<Value> multiply(ImplicitLocOpBuilder &b, const MatrixInstruction &instruction,
                            ArrayRef<Value> left, ArrayRef<Value> right,
                            ArrayRef<Value> accumulator) {
  bool isMfma = instruction.c.lanes.size() == 6;
  SmallVector<Value> operands = {join(b, right), join(b, left), join(b, accumulator)};
  SmallVector<NamedAttribute> shape = {{"m", b.getI32IntegerAttr(instruction.m)},
                                       {"n", b.getI32IntegerAttr(instruction.n)},
                                       {"k", b.getI32IntegerAttr(instruction.k)}};
  if (instruction.input == MatrixInput::TF32)
    shape.emplace_back("reducePrecision", b.getUnitAttr());
  Type type = operands[2].getType();
  Value next = isMfma ? amdgpu::MFMAOp::create(b, type, operands, shape).getDestD()
                      : amdgpu::WMMAOp::create(b, type, operands, shape).getDestD();
  return vector::ToElementsOp::create(b, next).getResults();
}

void synchronize(ImplicitLocOpBuilder &b) {
  LLVM::FenceOp::create(b, LLVM::AtomicOrdering::acq_rel, "wavefront");
  LLVM::CallIntrinsicOp::create(b, b.getStringAttr("llvm.amdgcn.wave.barrier"), ValueRange());
}

struct AmdDistributeContractions : impl::AmdDistributeContractionsBase<AmdDistributeContractions> {
  using Base::Base;
  void runOnOperation() override {
    distributeContractions(getOperation(), allowTf32, {multiply, synchronize});
  }
};

struct AmdLowerMath : impl::AmdLowerMathBase<AmdLowerMath> {
  void runOnOperation() override {
    // The chip's own instructions flush subnormals, as PTX's do but for `exp`.
    lowerMath(getOperation(), {{"exp", "llvm.exp2"},
                               {"exp2", "llvm.amdgcn.exp2"},
                               {"sqrt", "llvm.amdgcn.sqrt"},
                               {"rsqrt", "llvm.amdgcn.rsq"}});
  }
};

struct AmdLowerAsserts : impl::AmdLowerAssertsBase<AmdLowerAsserts> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    getOperation().walk([&](cf::AssertOp op) { lower(op, symbols); });
  }

  static void lower(cf::AssertOp op, SymbolTable &symbols) {
    std::string text = "assertion failed: " + op.getMsg().str();
    if (FileLineColLoc line = tile::sourceLine(op.getLoc()))
      text += llvm::formatv(", at {0}:{1}", line.getFilename().getValue(), line.getLine());
    text += (" in " + op->getParentOfType<FunctionOpInterface>().getName() + "\n").str();
    text.push_back('\0');

    ImplicitLocOpBuilder b(op.getLoc(), op.getContext());
    auto message = LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI8Type(), text.size()),
                                          /*isConstant=*/true, LLVM::Linkage::Internal, "assertion",
                                          b.getStringAttr(text), /*alignment=*/1, /*addrSpace=*/1);
    symbols.insert(message);
    auto type =
        LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()),
                                    {tile::globalPointerType(b.getContext()), b.getI64Type()});
    if (!symbols.lookup(amd::failureSymbol))
      symbols.insert(LLVM::LLVMFuncOp::create(b, amd::failureSymbol, type));

    b.setInsertionPoint(op);
    Value fails = arith::XOrIOp::create(b, op.getArg(), arith::ConstantIntOp::create(b, 1, 1));
    b.setInsertionPoint(scf::IfOp::create(b, fails, /*withElseRegion=*/false).thenYield());
    LLVM::CallOp::create(b, type, amd::failureSymbol,
                         ValueRange{LLVM::AddressOfOp::create(b, message),
                                    arith::ConstantIntOp::create(b, std::ssize(text), 64)});
    op.erase();
  }
};

} // namespace
} // namespace heddle::backend
