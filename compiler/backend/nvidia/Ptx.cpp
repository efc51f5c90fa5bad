#include "compiler/backend/nvidia/Ptx.h"

#include "compiler/tile/ir/Channel.h"

#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

namespace heddle::nvidia {

namespace {

constexpr StringLiteral tilePipeline =
    "nvvm-reflect,cgscc(inline,function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg)"
    "),"
    "globaldce,function(loop-mssa(loop-rotate,licm),early-cse,instcombine<no-verify-fixpoint>,adce,"
    "simplifycfg)";

std::unique_ptr<llvm::TargetMachine> createMachine(const Chip &chip) {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    // Addresses in shared memory take one register, not two.
    llvm::cl::getRegisteredOptions()["nvptx-short-ptr"]->addOccurrence(0, "", "true");
  });
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string error;
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, chip.name, "+ptx" + std::to_string(chip.isaVersion), {},
                                std::nullopt, std::nullopt, llvm::CodeGenOptLevel::Default));
}

bool isUndefined(const llvm::Function &function) {
  constexpr std::array<StringLiteral, 6> provided = {"__assertfail", "vprintf",        "malloc",
                                                     "free",         "__nvvm_reflect", "abort"};
  return function.isDeclaration() && !function.isIntrinsic() && !function.use_empty() &&
         !llvm::is_contained(provided, function.getName());
}

LogicalResult linkLibdevice(gpu::GPUModuleOp source, llvm::Module &module,
                            const std::string &path) {
  std::unique_ptr<llvm::Module> library;
  for (const llvm::Function &function : llvm::make_filter_range(module, isUndefined)) {
    auto refuse = [&] {
      Operation *declaration = source.lookupSymbol(function.getName());
      return emitError((declaration ? declaration : source)->getLoc(), "the device function '")
             << function.getName() << "' ";
    };
    llvm::SMDiagnostic error;
    if (path.empty())
      return refuse() << "needs libdevice, which comes with Triton and with the CUDA toolkit; "
                         "none was found";
    if (!library && !(library = llvm::getLazyIRFileModule(path, error, module.getContext())))
      return refuse() << "needs libdevice, but " << path
                      << " cannot be read: " << error.getMessage();
    const llvm::Function *definition = library->getFunction(function.getName());
    if (!definition || definition->getFunctionType() != function.getFunctionType())
      return refuse() << (definition ? "has another type in libdevice" : "is not in libdevice");
  }
  if (!library)
    return success();
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  return failure(
      llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded));
}

/// What the tile level has settled about a launch, in NVVM's words.
void spellLaunchSettings(LLVM::LLVMFuncOp kernel) {
  Builder b(kernel);
  if (Attribute registers = kernel->removeAttr(tile::registersAttr))
    kernel->setAttr("nvvm.maxnreg", registers);
  if (auto blocks = dyn_cast_or_null<IntegerAttr>(kernel->removeAttr(tile::clusterAttr)))
    kernel->setAttr("nvvm.cluster_dim", b.getDenseI32ArrayAttr({int(blocks.getInt()), 1, 1}));
  // The copy engine reads a tensor map where the launch left it.
  if (auto maps = dyn_cast_or_null<DenseI32ArrayAttr>(kernel->removeAttr(tile::mapsAttr)))
    for (int index : maps.asArrayRef()) {
      kernel.setArgAttr(index, "llvm.byval",
                        TypeAttr::get(LLVM::LLVMArrayType::get(b.getI8Type(), 128)));
      kernel.setArgAttr(index, "nvvm.grid_constant", b.getUnitAttr());
    }
}

/// Says what the MLIR op cannot: effect-free assembly may move, and the rest may be warp-wide.
void annotateAssembly(llvm::Function &function) {
  for (llvm::Instruction &instruction : llvm::instructions(function)) {
    auto *call = dyn_cast<llvm::CallInst>(&instruction);
    if (!call || !call->isInlineAsm())
      continue;
    call->setDoesNotThrow();
    call->addFnAttr(llvm::Attribute::WillReturn);
    if (cast<llvm::InlineAsm>(call->getCalledOperand())->hasSideEffects())
      call->setConvergent();
    else
      call->setDoesNotAccessMemory();
  }
}

/// LLVM prints a lone 16-bit float's initialiser as a double, which ptxas takes for zero.
void storeHalvesAsBits(llvm::Module &module) {
  for (llvm::GlobalVariable &global : module.globals())
    if (global.hasInitializer() && global.getValueType()->is16bitFPTy())
      global.replaceInitializer(llvm::ConstantExpr::getBitCast(
          global.getInitializer(), llvm::Type::getInt16Ty(module.getContext())));
}

void prepare(llvm::Module &module, const PtxOptions &options) {
  storeHalvesAsBits(module);
  module.addModuleFlag(llvm::Module::Override, "nvvm-reflect-ftz",
                       options.flushSubnormals || options.flushInLibdevice);
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    if (options.flushSubnormals)
      function.addFnAttr("denormal-fp-math-f32", "preserve-sign,preserve-sign");
    if (function.getCallingConv() != llvm::CallingConv::PTX_Kernel) {
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
      continue;
    }
    function.setName(ptxSymbol(function.getName()));
    if (options.maxRegisters)
      function.addFnAttr("nvvm.maxnreg", std::to_string(options.maxRegisters));
    if (options.fromTiles)
      annotateAssembly(function);
  }
}

void optimize(llvm::Module &module, llvm::TargetMachine &machine, StringRef pipeline) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(graphs);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, graphs, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

/// Without a handler, LLVM ends the process at its first error.
struct Forwarder : llvm::DiagnosticHandler {
  explicit Forwarder(Location location) : location(location) {}
  bool handleDiagnostics(const llvm::DiagnosticInfo &info) override {
    if (info.getSeverity() == llvm::DS_Error) {
      std::string text;
      llvm::raw_string_ostream os(text);
      llvm::DiagnosticPrinterRawOStream printer(os);
      info.print(printer);
      emitError(location, text);
    }
    return true;
  }
  Location location;
};

} // namespace

std::string ptxSymbol(StringRef name) {
  std::string symbol = name.empty() || llvm::isDigit(name[0]) || name == "_" ? "_$" : "";
  for (char c : name)
    symbol +=
        llvm::isAlnum(c) || c == '_' ? std::string(1, c) : "_$" + llvm::toHex(StringRef(&c, 1));
  return symbol;
}

LogicalResult emitPtx(gpu::GPUModuleOp source, const Chip &chip, const PtxOptions &options,
                      std::string *llvmIr, std::string *ptx) {
  std::unique_ptr<llvm::TargetMachine> machine = createMachine(chip);
  Builder b(source.getContext());
  source->setAttr(LLVM::LLVMDialect::getDataLayoutAttrName(),
                  b.getStringAttr(machine->createDataLayout().getStringRepresentation()));
  source->setAttr(LLVM::LLVMDialect::getTargetTripleAttrName(),
                  b.getStringAttr(machine->getTargetTriple().str()));
  if (options.fromTiles)
    llvm::for_each(source.getOps<LLVM::LLVMFuncOp>(), spellLaunchSettings);
  llvm::LLVMContext context;
  context.setDiagnosticHandler(std::make_unique<Forwarder>(source.getLoc()));
  std::unique_ptr<llvm::Module> module = translateModuleToLLVMIR(source, context, "heddle");
  if (!module || failed(linkLibdevice(source, *module, options.libdevice)))
    return failure();
  prepare(*module, options);
  optimize(*module, *machine, options.fromTiles ? StringRef(tilePipeline) : "default<O3>");
  if (llvmIr)
    llvm::raw_string_ostream(*llvmIr) << *module;
  if (ptx) {
    SmallString<0> text;
    llvm::raw_svector_ostream os(text);
    llvm::legacy::PassManager passes;
    machine->addPassesToEmitFile(passes, os, nullptr, llvm::CodeGenFileType::AssemblyFile);
    passes.run(*module);
    *ptx = text.str();
  }
  return failure(context.getDiagHandlerPtr()->HasErrors);
}

} // namespace heddle::nvidia
