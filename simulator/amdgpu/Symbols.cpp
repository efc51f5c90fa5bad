#include "simulator/amdgpu/Symbols.h"

#include "simulator/Block.h"
#include "simulator/amdgpu/Pointer.h"

#include <llvm/IR/Constants.h>
#include <llvm/IR/DebugInfoMetadata.h>

#include <filesystem>

namespace heddle::sim::amdgpu {

constexpr uint64_t maxVariableBytes = 1 << 30;

uint32_t Symbols::indexOf(const llvm::Function &function) {
  if (!llvm::is_contained(reached, &function))
    reached.push_back(&function);
  return llvm::find(reached, &function) - reached.begin();
}

void Symbols::noteUse(const llvm::Function &user, const llvm::GlobalObject &used) {
  uses[&user].insert(&used);
}

Part Symbols::addressOf(Emitter &emitter, const llvm::GlobalVariable &variable) {
  if (!variable.getValueType()->isSized() || variable.getAlign().valueOrOne() > maxVariableBytes ||
      source.layout().getTypeAllocSize(variable.getValueType()) > maxVariableBytes)
    emitter.refuse(concat("the simulator cannot hold '", variable.getName(), "'"));
  if (variable.getAddressSpace() != Lds)
    return emitter.constant(i64, allocate(emitter, variable));
  return emitter.preset(i32, [index = inLds.insert(&variable) - 1](const Warp &warp, unsigned) {
    return warp.block().grid().kernel.sharedAddresses[index];
  });
}

uint64_t Symbols::allocate(Emitter &emitter, const llvm::GlobalVariable &variable) {
  if (auto found = addresses.find(&variable); found != addresses.end())
    return found->second;
  if (!variable.hasInitializer() || source.layout().getPointerSize(variable.getAddressSpace()) != 8)
    emitter.refuse(
        concat("'", variable.getName(), "' is not defined in this file's global memory"));
  uint64_t bytes = source.layout().getTypeAllocSize(variable.getValueType());
  uint64_t alignment = variable.getAlign().valueOrOne().value();
  const Buffer &storage = program.globalStorage.emplace_back(bytes + alignment);
  std::memset(storage.data(), 0, storage.size());
  uint64_t address = addresses[&variable] = alignUp(storage.address(), alignment);
  program.globalRegions.push_back({address, bytes, concat("'", variable.getName(), "'")});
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

void Symbols::layOutLds(Kernel &kernel) const {
  llvm::SetVector<const llvm::GlobalObject *> used;
  used.insert(reached[kernel.function]);
  for (size_t i = 0; i < used.size(); ++i)
    if (auto found = uses.find(used[i]); found != uses.end())
      used.insert_range(found->second);

  kernel.sharedAddresses.resize(inLds.size());
  std::vector<uint32_t *> dynamic;
  llvm::Align dynamicAlignment;
  uint64_t end = 0;
  for (auto [variable, address] : llvm::zip(inLds, kernel.sharedAddresses)) {
    if (!used.contains(variable))
      continue;
    llvm::Type *type = variable->getValueType();
    llvm::Align alignment = source.layout().getValueOrABITypeAlignment(variable->getAlign(), type);
    if (uint64_t bytes = source.layout().getTypeAllocSize(type); bytes != 0) {
      address = llvm::alignTo(end, alignment);
      end = llvm::alignTo(end, alignment) + bytes;
    } else {
      dynamic.push_back(&address);
      dynamicAlignment = std::max(dynamicAlignment, alignment);
    }
  }
  kernel.staticSharedBytes = std::min<uint64_t>(llvm::alignTo(end, dynamicAlignment), UINT32_MAX);
  for (uint32_t *address : dynamic)
    *address = kernel.staticSharedBytes;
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
