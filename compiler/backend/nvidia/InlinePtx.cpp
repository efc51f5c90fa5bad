#include "compiler/backend/nvidia/InlinePtx.h"

namespace heddle::nvidia {

/// PTX has no 8-bit registers.
static Type widened(Type type) {
  return type.isInteger(8) ? IntegerType::get(type.getContext(), 16) : type;
}

static std::string constraintFor(Type type) {
  if (type.isInteger(1))
    return "b";
  int bytes = tile::elementBytes(type);
  return bytes <= 2 ? "h" : (bytes == 4 ? "r" : "l");
}

std::string braced(ArrayRef<std::string> registers) {
  return "{" + llvm::join(registers, ", ") + "}";
}

SmallVector<std::string> InlinePtx::results(ArrayRef<Value> like, bool keep) {
  SmallVector<std::string> names;
  for (Value value : like) {
    std::string number = std::to_string(resultTypes.size());
    names.push_back("$" + number);
    resultTypes.push_back(value.getType());
    resultConstraints.push_back("=" + constraintFor(value.getType()));
    if (keep) {
      operands.push_back(b.resize(value, widened(value.getType())));
      inputConstraints.push_back(number);
    }
  }
  return names;
}

std::string InlinePtx::input(Value value) {
  if (auto pointer = dyn_cast<LLVM::LLVMPointerType>(value.getType());
      pointer && pointer.getAddressSpace() == 3)
    value = b.bitcast(value, b.getI32Type());
  operands.push_back(b.resize(value, widened(value.getType())));
  inputConstraints.push_back(constraintFor(value.getType()));
  return "$" + std::to_string(resultTypes.size() + operands.size() - 1);
}

std::string InlinePtx::inputs(ArrayRef<Value> values) {
  return braced(llvm::map_to_vector(values, [&](Value value) { return input(value); }));
}

std::string InlinePtx::address(thread::Address address) {
  return "[" + input(address.pointer) +
         (address.offset ? "+" + std::to_string(address.offset) : "") + "]";
}

std::string InlinePtx::guard(Value predicate) {
  return predicate ? "@" + input(predicate) + " " : "";
}

thread::Registers InlinePtx::finish(const std::string &text, bool hasEffects) {
  SmallVector<Type> types = llvm::map_to_vector(resultTypes, widened);
  if (types.size() > 1)
    types = {LLVM::LLVMStructType::getLiteral(b.getContext(), types)};
  resultConstraints.append(inputConstraints);
  // Effects alone do not stop the code generator from sinking a load past a barrier.
  if (hasEffects)
    resultConstraints.push_back("~{memory}");
  auto call = LLVM::InlineAsmOp::create(
      b, types, operands, text, llvm::join(resultConstraints, ","), hasEffects,
      /*is_align_stack=*/false, LLVM::tailcallkind::TailCallKind::None, nullptr, nullptr);
  thread::Registers values;
  for (auto [index, type] : llvm::enumerate(resultTypes)) {
    Value value = call.getRes();
    if (resultTypes.size() > 1)
      value = LLVM::ExtractValueOp::create(b, value, int64_t(index));
    values.push_back(b.resize(value, type));
  }
  return values;
}

} // namespace heddle::nvidia
