// Types and constants as lists of parts, and the instructions that only rearrange such lists.
#include "simulator/amdgpu/Translator.h"

#include <llvm/IR/Constants.h>

namespace heddle::sim::amdgpu {

constexpr uint64_t maxValueBits = 1 << 20;

Shape Translator::shapeOf(llvm::Type *type) {
  if (type->isVoidTy())
    return {};
  if (type->is16bitFPTy() || type->isFloatTy() || type->isDoubleTy())
    return {{static_cast<uint8_t>(type->getScalarSizeInBits()),
             type->isBFloatTy() ? Scalar::Bfloat : Scalar::Float}};
  if (!(type->isIntOrPtrTy() || type->isAggregateType() || type->isVectorTy()) ||
      !type->isSized() || type->isScalableTy() || layout.getTypeSizeInBits(type) > maxValueBits) {
    std::string name;
    llvm::raw_string_ostream(name) << *type;
    emitter.refuse(concat("the simulator does not support values of type '", name, "'"));
  }
  if (type->isPointerTy() && type->getPointerAddressSpace() == FatPointer)
    return {i32, i64, i64};
  Shape shape;
  if (type->isIntOrPtrTy()) {
    for (uint64_t bits = layout.getTypeSizeInBits(type); bits != 0; bits -= shape.back().bits)
      shape.push_back({static_cast<uint8_t>(std::min<uint64_t>(bits, 64))});
    return shape;
  }
  uint64_t repeats = type->isArrayTy() ? type->getArrayNumElements() : 1;
  if (auto *vector = llvm::dyn_cast<llvm::FixedVectorType>(type))
    repeats = vector->getNumElements();
  for (llvm::Type *member : type->subtypes()) {
    Shape parts = shapeOf(member);
    for (uint64_t i = 0; i < repeats && !parts.empty(); ++i)
      llvm::append_range(shape, parts);
  }
  return shape;
}

Value Translator::valueOf(const llvm::Value *value) {
  if (auto found = values.find(value); found != values.end())
    return found->second;
  // An expression is computed where it is used, since no other place need come before that.
  if (auto *expression = llvm::dyn_cast<llvm::ConstantExpr>(value)) {
    size_t first = emitter.function.code.size();
    Value result = translate(*llvm::cast<llvm::Operator>(expression));
    for (Instruction &instruction : llvm::drop_begin(emitter.function.code, first))
      instruction.counted = false;
    return result;
  }
  if (auto *variable = llvm::dyn_cast<llvm::GlobalVariable>(value))
    return values[value] = {symbols.addressOf(emitter, *variable)};
  return constant(*llvm::cast<llvm::Constant>(value));
}

Value Translator::constant(const llvm::Constant &value) {
  Shape shape = shapeOf(value.getType());
  Value result;
  if (value.isNullValue() || llvm::isa<llvm::UndefValue>(value)) {
    for (Scalar type : shape)
      result.push_back(emitter.constant(type, value.isNullValue() ? 0 : poisonWord * 0x100000001));
  } else if (value.getType()->getNumContainedTypes() != 0) {
    for (unsigned i = 0; result.size() < shape.size(); ++i)
      llvm::append_range(result, valueOf(value.getAggregateElement(i)));
  } else if (auto *real = llvm::dyn_cast<llvm::ConstantFP>(&value)) {
    result = {emitter.constant(shape[0], real->getValue().bitcastToAPInt().getZExtValue())};
  } else if (auto *integer = llvm::dyn_cast<llvm::ConstantInt>(&value)) {
    for (Scalar type : shape)
      result.push_back(emitter.constant(type, integer->getValue().getRawData()[result.size()]));
  } else {
    emitter.refuse("the simulator does not support this kind of constant");
  }
  return result;
}

size_t Translator::offsetOf(llvm::Type *type, llvm::ArrayRef<unsigned> indices) {
  size_t offset = 0;
  for (unsigned index : indices) {
    for (unsigned i = 0; i < index; ++i)
      offset += shapeOf(llvm::ExtractValueInst::getIndexedType(type, i)).size();
    type = llvm::ExtractValueInst::getIndexedType(type, index);
  }
  return offset;
}

Value Translator::element(const llvm::Operator &op) {
  bool inserts =
      llvm::isa<llvm::InsertValueInst>(op) || op.getOpcode() == llvm::Instruction::InsertElement;
  llvm::Type *type = op.getOperand(0)->getType();
  Value whole = valueOf(op.getOperand(0));
  Value member = valueOf(inserts ? op.getOperand(1) : llvm::PoisonValue::get(op.getType()));
  // Moves the member at `offset` in or out, in the lanes where `condition` holds.
  auto exchange = [&](size_t offset, const std::optional<Part> &condition) {
    for (size_t i = 0; i < member.size(); ++i) {
      Part &to = inserts ? whole[offset + i] : member[i];
      const Part &from = inserts ? member[i] : whole[offset + i];
      to = condition ? apply(emitter, "select", to.type, {*condition, from, to}) : from;
    }
  };
  if (auto *extraction = llvm::dyn_cast<llvm::ExtractValueInst>(&op)) {
    exchange(offsetOf(type, extraction->getIndices()), {});
  } else if (auto *insertion = llvm::dyn_cast<llvm::InsertValueInst>(&op)) {
    exchange(offsetOf(type, insertion->getIndices()), {});
  } else {
    Part index = emitter.resize(valueOf(op.getOperand(inserts ? 2 : 1))[0], i64);
    for (size_t i = 0; i < whole.size() / member.size(); ++i)
      if (!index.known)
        exchange(i * member.size(),
                 apply(emitter, "icmp eq", i1, {index, emitter.constant(i64, i)}));
      else if (index.known == i)
        exchange(i * member.size(), {});
  }
  return inserts ? whole : member;
}

Value Translator::shuffle(const llvm::ShuffleVectorInst &op) {
  Value both = valueOf(op.getOperand(0));
  llvm::append_range(both, valueOf(op.getOperand(1)));
  Value missing = valueOf(llvm::PoisonValue::get(op.getType()->getElementType()));
  Value result;
  for (int index : op.getShuffleMask())
    llvm::append_range(
        result, index < 0 ? llvm::ArrayRef(missing)
                          : llvm::ArrayRef(both).slice(index * missing.size(), missing.size()));
  return result;
}

} // namespace heddle::sim::amdgpu
