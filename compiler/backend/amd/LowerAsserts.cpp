#include "compiler/backend/Passes.h"
#include "compiler/backend/amd/Libraries.h"
#include "compiler/tile/ir/Kernel.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

namespace heddle::backend {
#define GEN_PASS_DEF_AMDLOWERASSERTS
#include "compiler/backend/Passes.h.inc"

namespace {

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
