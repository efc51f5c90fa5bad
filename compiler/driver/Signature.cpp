#include "compiler/driver/Signature.h"

#include "compiler/backend/nvidia/Ptx.h"
#include "compiler/tile/ir/Kernel.h"

namespace heddle {

static std::string spell(Type type) {
  if (type.isIndex() || isa<LLVM::LLVMPointerType>(type))
    return "i64";
  std::string text;
  llvm::raw_string_ostream(text) << type;
  return text;
}

FailureOr<CompiledKernel> takeSignature(gpu::GPUFuncOp kernel, const Reporter &reporter) {
  CompiledKernel signature{.name = kernel.getName().str(),
                           .symbol = nvidia::ptxSymbol(kernel.getName()),
                           .location = reporter.place(kernel.getLoc())};
  if (std::optional<ArrayRef<int32_t>> block = kernel.getKnownBlockSize())
    llvm::copy(*block, signature.block.emplace().begin());
  if (auto bytes = dyn_cast_or_null<IntegerAttr>(kernel->removeAttr(tile::sharedBytesAttr)))
    signature.dynamicSharedBytes = bytes.getInt();

  for (auto [index, type] : llvm::enumerate(kernel.getArgumentTypes())) {
    Location location = kernel.getArgument(index).getLoc();
    KernelParameter parameter{.isArray = isa<MemRefType, LLVM::LLVMPointerType>(type),
                              .location = reporter.place(location)};
    Type element = getElementTypeOrSelf(type);
    if (isa<LLVM::LLVMPointerType>(type)) {
      auto pointee = dyn_cast_or_null<TypeAttr>(kernel.removeArgAttr(index, tile::pointeeAttr));
      parameter.type = pointee ? spell(pointee.getValue()) : "";
    } else if (element.isIntOrIndexOrFloat() && (parameter.isArray || element == type)) {
      parameter.type = spell(element);
    } else {
      return emitError(location, "a kernel cannot take ") << type;
    }
    if (auto memref = dyn_cast<MemRefType>(type))
      llvm::transform(memref.getShape(), std::back_inserter(parameter.shape.emplace()),
                      [](int64_t extent) { return ShapedType::isDynamic(extent) ? -1 : extent; });
    if (auto promise =
            dyn_cast_or_null<IntegerAttr>(kernel.removeArgAttr(index, tile::divisibilityAttr)))
      parameter.divisibility = std::max<int64_t>(1, promise.getValue().getSExtValue());
    signature.parameters.push_back(parameter);
  }
  return signature;
}

} // namespace heddle
