#include "compiler/frontend/Passes.h"

namespace heddle::frontend {

func::FuncOp findEntry(ModuleOp module, StringRef name) {
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  llvm::erase_if(functions, [](func::FuncOp f) { return f.isExternal(); });
  auto exposed = llvm::filter_to_vector(functions, [](func::FuncOp f) { return f.isPublic(); });
  if (name.empty() && exposed.size() == 1)
    return exposed[0];
  if (name.empty())
    name = "main";
  for (func::FuncOp function : functions)
    if (function.getName() == name)
      return function;
  emitError(module.getLoc()) << "no function is named '" << name << "'; choose the entry";
  return {};
}

template <typename Type>
static bool takes(func::FuncOp function) {
  return function.isPublic() && !function.isExternal() &&
         llvm::any_of(function.getArgumentTypes(), llvm::IsaPred<Type>);
}

bool isTensorProgram(ModuleOp module) {
  // JAX says this even of a function that takes and returns nothing.
  if (module->hasAttr("mhlo.num_partitions"))
    return true;
  return llvm::any_of(module.getOps<func::FuncOp>(), [](func::FuncOp function) {
    return takes<TensorType>(function) ||
           (function.isPublic() && function.getNumResults() && !takes<BaseMemRefType>(function));
  });
}

bool isLoopProgram(ModuleOp module) {
  return module.getOps<gpu::GPUModuleOp>().empty() &&
         llvm::any_of(module.getOps<func::FuncOp>(), takes<BaseMemRefType>);
}

} // namespace heddle::frontend
