// A call of the user's own function. The driver links its definition in later.
#include "compiler/thread/Lowering.h"

namespace heddle::thread {

using namespace tile;

static LLVM::LLVMFuncOp declare(Lowering &l, ThreadCallOp op) {
  std::string name = op.getSymbol().str() + symbolSuffixFor(op.getSource());
  if (auto declared = l.b.module().lookupSymbol<LLVM::LLVMFuncOp>(name))
    return declared;
  ArrayRef<Type> results = op.getSignature().getResults();
  Type result = results.empty() ? LLVM::LLVMVoidType::get(op.getContext()) : l.b.structOf(results);
  auto b = l.b.atModule();
  auto function = LLVM::LLVMFuncOp::create(
      b, name, LLVM::LLVMFunctionType::get(result, op.getSignature().getInputs()));
  function->setAttr(sourceAttr, op.getSourceAttr());
  function->setAttr(sourceFileAttr, op.getFileAttr());
  return function;
}

static Value passAs(ThreadBuilder &b, ArrayRef<Value> registers, Type parameter) {
  Value value = b.toVector(registers);
  if (isa<LLVM::LLVMPointerType>(parameter) && value.getType() != parameter)
    return LLVM::AddrSpaceCastOp::create(b, parameter, value);
  return b.bitcast(value, parameter);
}

void lowerThreadCall(Lowering &l, ThreadCallOp op) {
  ThreadBuilder &b = l.b;
  LLVM::LLVMFuncOp callee = declare(l, op);
  FunctionType signature = op.getSignature();
  SmallVector<Registers> results(op.getNumResults());
  for (size_t call = 0, calls = op.countCalls(); call < calls; ++call) {
    SmallVector<Value> arguments;
    for (auto [argument, parameter] : llvm::zip(op.getArguments(), signature.getInputs())) {
      size_t width = lengthOf(parameter), first = isTile(argument.getType()) ? call * width : 0;
      arguments.push_back(passAs(b, ArrayRef(l[argument]).slice(first, width), parameter));
    }
    auto made = LLVM::CallOp::create(b, callee, arguments);
    for (auto [index, registers] : llvm::enumerate(results))
      registers.append(b.fromVector(
          results.size() > 1 ? LLVM::ExtractValueOp::create(b, made.getResult(), int64_t(index))
                             : made.getResult()));
  }
  l.defineEach(op.getResults(), results);
}

} // namespace heddle::thread
