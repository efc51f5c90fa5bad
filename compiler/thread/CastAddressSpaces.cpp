#include "compiler/thread/Passes.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace heddle::thread {
#define GEN_PASS_DEF_CASTADDRESSSPACES
#include "compiler/thread/Passes.h.inc"

namespace {

Type genericType(Type type) {
  auto memref = dyn_cast<MemRefType>(type);
  return memref ? MemRefType::Builder(memref).setMemorySpace({}) : type;
}

struct CastAddressSpaces : impl::CastAddressSpacesBase<CastAddressSpaces> {
  void runOnOperation() override {
    OpBuilder b(&getContext());
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      auto inputs = llvm::map_to_vector(function.getArgumentTypes(), genericType);
      function.setFunctionType(b.getFunctionType(inputs, function.getResultTypes()));
      if (function.isDeclaration())
        continue;
      b.setInsertionPointToStart(&function.front());
      for (auto [argument, generic] : llvm::zip(function.getArguments(), inputs)) {
        if (argument.getType() == generic)
          continue;
        auto cast =
            memref::MemorySpaceCastOp::create(b, argument.getLoc(), argument.getType(), argument);
        argument.setType(generic);
        argument.replaceAllUsesExcept(cast, cast);
      }
    }
    getOperation().walk([&](func::CallOp call) {
      b.setInsertionPoint(call);
      for (OpOperand &operand : call->getOpOperands())
        if (Type generic = genericType(operand.get().getType()); generic != operand.get().getType())
          operand.set(memref::MemorySpaceCastOp::create(b, call.getLoc(), generic, operand.get()));
    });
  }
};

} // namespace
} // namespace heddle::thread
