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

std::string InlinePtx::result(Type type) {
  resultTypes.push_back(type);
  resultConstraints.push_back("=" + constraintFor(type));
  return "$" + std::to_string(resultTypes.size() - 1);
}

SmallVector<std::string> InlinePtx::results(ArrayRef<Value> like, bool keep) {
  assert((operands.empty() || llvm::isDigit(inputConstraints.back()[0])) &&
         "an input has its number already");
  return llvm::map_to_vector(like, [&](Value value) {
    if (keep) {
      operands.push_back(b.resize(value, widened(value.getType())));
      inputConstraints.push_back(std::to_string(resultTypes.size()));
    }
    return result(value.getType());
  });
}

std::string InlinePtx::input(Value value) {
  if (!value)
    return {};
  if (auto pointer = dyn_cast<LLVM::LLVMPointerType>(value.getType());
      pointer && pointer.getAddressSpace() == 3)
    value = b.bitcast(value, b.getI32Type());
  operands.push_back(b.resize(value, widened(value.getType())));
  inputConstraints.push_back(constraintFor(value.getType()));
  return "$" + std::to_string(resultTypes.size() + operands.size() - 1);
}

std::string InlinePtx::input(ArrayRef<Value> values) {
  return braced(llvm::map_to_vector(values, [&](Value value) { return input(value); }));
}

std::string InlinePtx::input(thread::Address address) {
  return "[" + input(address.pointer) +
         (address.offset ? "+" + std::to_string(address.offset) : "") + "]";
}

thread::Registers InlinePtx::emit(const std::string &text, bool hasEffects) {
  SmallVector<Type> types = llvm::map_to_vector(resultTypes, widened);
  if (types.size() > 1)
    types = {b.structOf(types)};
  resultConstraints.append(inputConstraints);
  // Effects alone do not stop the code generator from sinking a load past a barrier.
  if (hasEffects)
    resultConstraints.push_back("~{memory}");
  auto call = LLVM::InlineAsmOp::create(
      b, types, operands, text, llvm::join(resultConstraints, ","), hasEffects,
      /*is_align_stack=*/false, LLVM::tailcallkind::TailCallKind::None, nullptr, nullptr);
  thread::Registers values = types.empty() ? thread::Registers() : b.fromStruct(call.getRes());
  for (auto [value, type] : llvm::zip_equal(values, resultTypes))
    value = b.resize(value, type);
  return values;
}

} // namespace heddle::nvidia
