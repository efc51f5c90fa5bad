#include "simulator/amdgpu/Symbols.h"

#include "simulator/Block.h"
#include "simulator/amdgpu/Pointer.h"

#include <llvm/IR/Constants.h>
#include <llvm/IR/DebugInfoMetadata.h>

#include <filesystem>

namespace heddle::sim::amdgpu {

constexpr uint64_t maxVariableBytes = 1 << 30;

Part Symbols::addressOf(Emitter &emitter, const llvm::GlobalVariable &variable) {
  const llvm::DataLayout &layout = source.layout();
  llvm::Type *type = variable.getValueType();
  if (!type->isSized() || variable.getAlign().valueOrOne() > maxVariableBytes ||
      layout.getTypeAllocSize(type) > maxVariableBytes)
    emitter.refuse(concat("the simulator cannot hold '", variable.getName(), "'"));
  if (variable.getAddressSpace() != Lds)
    return emitter.constant(i64, allocate(emitter, variable));
  uint32_t index = inLds.insert(&variable) - 1;
  if (uint64_t bytes = layout.getTypeAllocSize(type); index == program.sharedVariables.size())
    program.sharedVariables.push_back(
        {bytes, layout.getValueOrABITypeAlignment(variable.getAlign(), type).value(), bytes == 0});
  emitter.function.sharedVariables.insert(index);
  return emitter.preset(
      i32, [index](const Warp &warp, unsigned) { return warp.grid.kernel.sharedAddresses[index]; });
}

uint64_t Symbols::allocate(Emitter &emitter, const llvm::GlobalVariable &variable) {
  if (auto found = addresses.find(&variable); found != addresses.end())
    return found->second;
  if (!variable.hasInitializer() || source.layout().getPointerSize(variable.getAddressSpace()) != 8)
    emitter.refuse(
        concat("'", variable.getName(), "' is not defined in this file's global memory"));
  uint64_t bytes = source.layout().getTypeAllocSize(variable.getValueType());
  uint64_t address = addresses[&variable] = program.addGlobal(
      concat("'", variable.getName(), "'"), bytes, variable.getAlign().valueOrOne().value());
  initialize(emitter, *variable.getInitializer(), hostPointer(address));
  return address;
}

void Symbols::initialize(Emitter &emitter, const llvm::Constant &value, std::byte *to) {
  const llvm::DataLayout &layout = source.layout();
  llvm::Type *type = value.getType();
  if (value.isNullValue() || llvm::isa<llvm::UndefValue>(value))
    return;
  if (auto *variable = llvm::dyn_cast<llvm::GlobalVariable>(value.stripPointerCasts());
      variable && layout.getTypeStoreSize(type) == sizeof(uint64_t))
    return writeAs(to, allocate(emitter, *variable));
  auto *integer = llvm::dyn_cast<llvm::ConstantInt>(&value);
  auto *real = llvm::dyn_cast<llvm::ConstantFP>(&value);
  if ((integer || real) && !type->isVectorTy()) {
    llvm::APInt bits = integer ? integer->getValue() : real->getValue().bitcastToAPInt();
    std::memcpy(to, bits.getRawData(), layout.getTypeStoreSize(type));
    return;
  }
  if (!value.getAggregateElement(0U) ||
      (type->isVectorTy() && type->getScalarSizeInBits() % 8 != 0))
    emitter.refuse("the simulator does not support the initial value of this variable");
  auto *structure = llvm::dyn_cast<llvm::StructType>(type);
  for (unsigned i = 0; const llvm::Constant *element = value.getAggregateElement(i); ++i)
    initialize(emitter, *element,
               to + (structure ? layout.getStructLayout(structure)->getElementOffset(i)
                               : i * layout.getTypeAllocSize(element->getType())));
}

SourcePlace Symbols::placeOf(const llvm::DILocation *location) {
  if (!location || !location->getFile())
    return {};
  uint32_t file = files.insert(location->getFile());
  if (!program.sourceFiles.contains(file))
    program.sourceFiles[file] =
        std::filesystem::path(location->getDirectory().str()) / location->getFilename().str();
  return {file, {location->getLine(), location->getColumn()}};
}

} // namespace heddle::sim::amdgpu
