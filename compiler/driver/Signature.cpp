#include "compiler/driver/Signature.h"

#include "compiler/backend/Symbol.h"
#include "compiler/tile/ir/Kernel.h"

namespace heddle {

plan::KernelInfo takeSignature(gpu::GPUFuncOp kernel) {
  plan::KernelInfo signature{kernel.getName().str(), backend::symbolOf(kernel.getName())};
  if (std::optional<ArrayRef<int32_t>> block = kernel.getKnownBlockSize())
    llvm::copy(*block, signature.block.emplace().begin());
  if (auto bytes = dyn_cast_or_null<IntegerAttr>(kernel->removeAttr(tile::sharedBytesAttr)))
    signature.dynamicSharedBytes = bytes.getInt();

  std::vector<uint32_t> &sizes = signature.parameterBytes;
  for (auto [index, type] : llvm::enumerate(kernel.getArgumentTypes())) {
    auto byValue = kernel.getArgAttrOfType<TypeAttr>(index, LLVM::LLVMDialect::getByValAttrName());
    sizes.push_back(byValue ? DataLayout().getTypeSize(byValue.getValue())
                            : plan::operandBytes(type));
    if (auto array = dyn_cast<MemRefType>(type))
      sizes.insert(sizes.end(), array.getNumDynamicDims(), sizeof(int64_t));
    kernel.removeArgAttr(index, tile::pointeeAttr);
    kernel.removeArgAttr(index, tile::divisibilityAttr);
  }
  return signature;
}

} // namespace heddle
