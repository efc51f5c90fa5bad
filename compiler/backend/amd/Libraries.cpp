#include "compiler/backend/amd/Libraries.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/TargetParser/TargetParser.h"

namespace heddle::amd {

namespace {

/// The libraries read their settings from constants that they leave undefined.
void defineSettings(llvm::Module &module, StringRef chip) {
  llvm::AMDGPU::IsaVersion isa = llvm::AMDGPU::getIsaVersion(chip);
  int lanes = findChip(chip)->warpSize;
  const llvm::StringMap<unsigned> settings = {
      {"ISA_version", 1000 * isa.Major + 100 * isa.Minor + isa.Stepping},
      {"ABI_version", 500},
      {"correctly_rounded_sqrt32", 1},
      {"wavefrontsize64", lanes == 64},
      {"wavefrontsize_log2", llvm::Log2_32(lanes)}};
  for (llvm::GlobalVariable &global : module.globals())
    if (StringRef name = global.getName();
        global.isDeclaration() && name.consume_front("__oclc_")) {
      global.setInitializer(llvm::ConstantInt::get(global.getValueType(), settings.lookup(name)));
      global.setLinkage(llvm::GlobalValue::InternalLinkage);
    }
}

/// Upstream asks OCKL for a launch's extents. They are in the hidden arguments, at these offsets.
void defineExtents(llvm::Module &module) {
  for (auto [name, offset, bits] :
       {std::tuple("__ockl_get_num_groups", 0, 32), {"__ockl_get_local_size", 12, 16}}) {
    llvm::Function *function = module.getFunction(name);
    if (!function || !function->isDeclaration() || function->arg_size() != 1)
      continue;
    llvm::IRBuilder<> b(startBody(*function));
    llvm::Value *hidden = b.CreateIntrinsic(llvm::Intrinsic::amdgcn_implicitarg_ptr, {});
    llvm::Value *field = b.CreateGEP(b.getIntNTy(bits), b.CreatePtrAdd(hidden, b.getInt32(offset)),
                                     function->getArg(0));
    b.CreateRet(b.CreateZExt(b.CreateLoad(b.getIntNTy(bits), field), function->getReturnType()));
  }
}

void defineFailure(llvm::Function &function, bool prints) {
  llvm::Module &module = *function.getParent();
  llvm::IRBuilder<> b(startBody(function));
  if (prints) {
    llvm::Type *i64 = b.getInt64Ty();
    llvm::Value *message =
        b.CreateCall(module.getOrInsertFunction("__ockl_fprintf_stderr_begin", i64));
    auto append = module.getOrInsertFunction("__ockl_fprintf_append_string_n", i64, i64,
                                             b.getPtrTy(), i64, b.getInt32Ty());
    // The first string is a format, and the user's text must not be one.
    llvm::Value *format = b.CreateAddrSpaceCast(b.CreateGlobalString("%s", "", 1), b.getPtrTy());
    message = b.CreateCall(append, {message, format, b.getInt64(3), b.getInt32(0)});
    b.CreateCall(append, {message, b.CreateAddrSpaceCast(function.getArg(0), b.getPtrTy()),
                          function.getArg(1), b.getInt32(1)});
  }
  b.CreateIntrinsic(llvm::Intrinsic::trap, {});
  b.CreateRetVoid();
}

} // namespace

llvm::BasicBlock *startBody(llvm::Function &function) {
  // A declaration's line information does not suit a body.
  function.setSubprogram(nullptr);
  return llvm::BasicBlock::Create(function.getContext(), "", &function);
}

bool needsHost(const llvm::Function &function) {
  return backend::isUndefined(function) &&
         (function.getName() == failureSymbol || function.getName().starts_with("__ockl_printf_"));
}

LogicalResult linkMath(llvm::Module &module, const DeviceLibraries &libraries, StringRef chip,
                       gpu::GPUModuleOp source) {
  defineLibdevice(module);
  defineExtents(module);
  for (StringRef name : {"ockl", "ocml"}) {
    auto isWanted = [&](const llvm::Function &function) {
      return backend::isUndefined(function) && !needsHost(function) &&
             function.getName().starts_with("__ockl_") == (name == "ockl");
    };
    std::string title = "AMD's " + name.upper();
    backend::Library library{title, "Triton and with ROCm", libraries.at(name.str())};
    if (failed(backend::linkLibrary(module, library, isWanted, source)))
      return failure();
  }
  defineSettings(module, chip);
  return success();
}

std::string linkHostCalls(llvm::Module &module, const DeviceLibraries &libraries, StringRef chip) {
  llvm::SMDiagnostic error;
  std::unique_ptr<llvm::Module> library =
      llvm::getLazyIRFileModule(libraries.at("ockl"), error, module.getContext());
  if (llvm::Function *failure = module.getFunction(failureSymbol))
    defineFailure(*failure, /*prints=*/bool(library));
  if (!library)
    return llvm::any_of(module, needsHost)
               ? "printing needs AMD's OCKL, which comes with Triton and with ROCm; none was found"
               : "";
  if (failed(backend::linkNeeded(module, std::move(library))))
    return "cannot link " + libraries.at("ockl");
  defineSettings(module, chip);
  return {};
}

} // namespace heddle::amd
