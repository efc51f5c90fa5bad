// Integers of more than 64 bits, as in the high half of a 64-bit product.
#include "simulator/amdgpu/Translator.h"

namespace heddle::sim::amdgpu {

using llvm::APInt;
using Opcode = llvm::Instruction;
using WideOp = std::function<APInt(const APInt &, const APInt &)>;

static WideOp findWideOp(const llvm::Operator &source, unsigned bits) {
  if (auto *comparison = llvm::dyn_cast<llvm::ICmpInst>(&source))
    return [predicate = comparison->getPredicate()](auto &a, auto &b) {
      return APInt(1, llvm::ICmpInst::compare(a, b, predicate));
    };
  WideOp resize = [bits](auto &a, auto &) { return a.zextOrTrunc(bits); };
  const std::map<unsigned, WideOp> ops = {
      {Opcode::Add, std::plus<APInt>()},
      {Opcode::Sub, std::minus<APInt>()},
      {Opcode::Mul, std::multiplies<APInt>()},
      {Opcode::And, std::bit_and<APInt>()},
      {Opcode::Or, std::bit_or<APInt>()},
      {Opcode::Xor, std::bit_xor<APInt>()},
      {Opcode::Shl, [](auto &a, auto &b) { return a.shl(b); }},
      {Opcode::LShr, [](auto &a, auto &b) { return a.lshr(b); }},
      {Opcode::AShr, [](auto &a, auto &b) { return a.ashr(b); }},
      {Opcode::SExt, [bits](auto &a, auto &) { return a.sext(bits); }},
      {Opcode::ZExt, resize},
      {Opcode::Trunc, resize},
      {Opcode::PtrToInt, resize},
      {Opcode::IntToPtr, resize}};
  auto found = ops.find(source.getOpcode());
  return found == ops.end() ? nullptr : found->second;
}

static APInt read(const Warp &warp, unsigned lane, const Value &value) {
  APInt whole = APInt::getZeroWidth();
  for (const Part &part : value)
    whole = APInt(part.type.bits, part.read(warp, lane) & part.type.mask()).concat(whole);
  return whole;
}

Value emitWideInteger(Emitter &emitter, const llvm::Operator &source, const Operation &operation) {
  WideOp op = findWideOp(source, bitsOf(operation.result));
  if (!op || source.getType()->isVectorTy())
    emitter.refuse("the simulator does not support this operation on more than 64 bits");
  Value result = emitter.fresh(operation.result);
  const Value &a = operation.operands.front();
  const Value &b = operation.operands.back();
  Operands operands{registersOf(a), registersOf(result), {}, Flow::Selects};
  llvm::append_range(operands.reads, registersOf(b));
  auto body = [op, result, a, b](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes)) {
      APInt value = op(read(warp, lane, a), read(warp, lane, b));
      for (const Part &part : result) {
        part.write(warp, lane, value.getRawData()[0]);
        value.lshrInPlace(part.type.bits);
      }
    }
  };
  emitter.emit(std::move(body), std::move(operands));
  return result;
}

} // namespace heddle::sim::amdgpu
