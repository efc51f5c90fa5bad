#include "compiler/driver/Kernels.h"

#include "compiler/frontend/functions/ThreadFunctions.h"
#include "compiler/tile/ir/Explicit.h"

namespace heddle {

static bool isDefinition(SymbolOpInterface symbol) {
  auto function = dyn_cast<FunctionOpInterface>(*symbol);
  return !function || !function.isExternal();
}

static LogicalResult link(gpu::GPUModuleOp kernels, LLVM::LLVMFuncOp declaration,
                          function_ref<bool(gpu::GPUModuleOp)> lower) {
  StringRef text = declaration->getAttrOfType<StringAttr>(tile::sourceAttr);
  auto file = declaration->getAttrOfType<StringAttr>(tile::sourceFileAttr);
  // By now the declaration's location also has a scope, which a definition must not share.
  FileLineColLoc line = tile::sourceLine(declaration.getLoc());
  Location user = line ? line : kernels.getLoc();
  OwningOpRef<ModuleOp> source =
      frontend::parseThreadSource(text, file ? file.getValue() : "", user);
  if (!source)
    return failure();

  OwningOpRef<ModuleOp> whole = ModuleOp::create(user);
  (*whole)->setAttrs(kernels->getParentOp()->getDiscardableAttrDictionary());
  auto b = ImplicitLocOpBuilder::atBlockEnd(user, whole->getBody());
  auto functions = gpu::GPUModuleOp::create(b, "functions");
  for (auto symbol : llvm::make_early_inc_range(source->getOps<SymbolOpInterface>()))
    symbol->moveBefore(functions.getBody(), functions.getBody()->end());
  if (!lower(functions))
    return failure();

  SymbolTable own(functions);
  auto symbols = llvm::to_vector(functions.getOps<SymbolOpInterface>());
  for (SymbolOpInterface symbol : llvm::make_filter_range(symbols, isDefinition))
    if (failed(own.rename(symbol, symbol.getName().str() + tile::symbolSuffixFor(text))))
      return failure();
  for (SymbolOpInterface symbol : symbols) {
    auto function = dyn_cast<LLVM::LLVMFuncOp>(*symbol);
    Operation *known = kernels.lookupSymbol(symbol.getName());
    if (known && !(function && known->hasAttr(tile::sourceAttr)))
      continue;
    if (known && cast<LLVM::LLVMFuncOp>(known).getFunctionType() != function.getFunctionType())
      return function.emitError("this function does not have the type that its call gives it");
    if (known)
      known->erase();
    // A call that stayed would make the assembler serialise the kernel's warpgroup MMAs.
    if (function && !function.isExternal() && !function.getNoInline())
      function.setAlwaysInline(true);
    symbol->moveBefore(kernels.getBody(), kernels.getBody()->begin());
  }
  return success();
}

LogicalResult linkThreadFunctions(gpu::GPUModuleOp kernels,
                                  function_ref<bool(gpu::GPUModuleOp)> lower) {
  auto hasSource = [](LLVM::LLVMFuncOp function) {
    return function->hasAttrOfType<StringAttr>(tile::sourceAttr);
  };
  // One source may define several of them, so linking one can replace others.
  for (auto name :
       llvm::map_to_vector(llvm::make_filter_range(kernels.getOps<LLVM::LLVMFuncOp>(), hasSource),
                           [](LLVM::LLVMFuncOp function) { return function.getNameAttr(); }))
    if (auto function = kernels.lookupSymbol<LLVM::LLVMFuncOp>(name);
        hasSource(function) && failed(link(kernels, function, lower)))
      return failure();
  return success();
}

} // namespace heddle
