#include "compiler/backend/Llvm.h"

#include "compiler/backend/Symbol.h"

#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

namespace heddle::backend {

std::unique_ptr<llvm::TargetMachine> createMachine(StringRef triple, StringRef chip,
                                                   StringRef features) {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmPrinter();
    LLVMInitializeAMDGPUAsmParser();
    // Addresses in NVIDIA's shared memory take one register, not two. This sets the option's
    // default, to which lld resets it.
    auto option = [](StringRef name) {
      return static_cast<llvm::cl::opt<bool> *>(llvm::cl::getRegisteredOptions()[name]);
    };
    option("nvptx-short-ptr")->setInitialValue(true);
    // It would sink a running sum past every branch into the last block, and keep each addend
    // alive.
    option("instcombine-code-sinking")->setInitialValue(false);
  });
  llvm::Triple parsed(triple);
  llvm::TargetOptions options;
  options.MCOptions.AsmVerbose = parsed.isAMDGPU();
  std::string error;
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(parsed, error)
          ->createTargetMachine(parsed, chip, features, options, std::nullopt, std::nullopt,
                                llvm::CodeGenOptLevel::Default));
}

void handleErrors(llvm::LLVMContext &context, std::function<void(const std::string &)> report) {
  struct Forwarder : llvm::DiagnosticHandler {
    bool handleDiagnostics(const llvm::DiagnosticInfo &info) override {
      if (info.getSeverity() == llvm::DS_Error) {
        std::string text;
        llvm::raw_string_ostream os(text);
        llvm::DiagnosticPrinterRawOStream printer(os);
        info.print(printer);
        report(text);
      }
      return true;
    }
    std::function<void(const std::string &)> report;
  };
  auto forwarder = std::make_unique<Forwarder>();
  forwarder->report = std::move(report);
  context.setDiagnosticHandler(std::move(forwarder));
}

std::unique_ptr<llvm::Module> translate(gpu::GPUModuleOp source, llvm::TargetMachine &machine,
                                        llvm::LLVMContext &context) {
  Builder b(source.getContext());
  source->setAttr(LLVM::LLVMDialect::getDataLayoutAttrName(),
                  b.getStringAttr(machine.createDataLayout().getStringRepresentation()));
  source->setAttr(LLVM::LLVMDialect::getTargetTripleAttrName(),
                  b.getStringAttr(machine.getTargetTriple().str()));
  handleErrors(context, [at = source.getLoc()](const std::string &text) { emitError(at, text); });
  return translateModuleToLLVMIR(source, context, "heddle");
}

bool isUndefined(const llvm::Function &function) {
  return function.isDeclaration() && !function.isIntrinsic() && !function.use_empty();
}

LogicalResult linkLibrary(llvm::Module &module, const Library &library,
                          function_ref<bool(const llvm::Function &)> isWanted,
                          gpu::GPUModuleOp source) {
  std::unique_ptr<llvm::Module> read;
  for (const llvm::Function &function : llvm::make_filter_range(module, isWanted)) {
    auto refuse = [&] {
      Operation *declaration = source.lookupSymbol(function.getName());
      return emitError((declaration ? declaration : source)->getLoc(), "the device function '")
             << function.getName() << "' ";
    };
    llvm::SMDiagnostic error;
    if (library.path.empty())
      return refuse() << "needs " << library.name << ", which comes with " << library.comesWith
                      << "; none was found";
    if (!read && !(read = llvm::getLazyIRFileModule(library.path, error, module.getContext())))
      return refuse() << "needs " << library.name << ", but " << library.path
                      << " cannot be read: " << error.getMessage();
    const llvm::Function *definition = read->getFunction(function.getName());
    if (!definition || definition->getFunctionType() != function.getFunctionType())
      return refuse() << (definition ? "has another type in " : "is not in ") << library.name;
  }
  return read ? linkNeeded(module, std::move(read)) : success();
}

LogicalResult linkNeeded(llvm::Module &module, std::unique_ptr<llvm::Module> library) {
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  return failure(
      llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded));
}

SmallVector<llvm::Function *> prepareFunctions(llvm::Module &module, const CodeOptions &options) {
  SmallVector<llvm::Function *> kernels;
  for (llvm::Function &function : module.getFunctionDefs()) {
    if (options.flushSubnormals)
      function.addFnAttr("denormal-fp-math-f32", "preserve-sign,preserve-sign");
    if (function.hasKernelCallingConv())
      kernels.emplace_back(&function)->setName(symbolOf(function.getName()));
    else
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
  }
  return kernels;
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

namespace {

/// LLVM's strength reduction and reassociation compare each sum, product and address with the
/// others that share an operand, and so take quadratic time, or worse, on long unrolled code.
bool hasManyRelatives(const llvm::Module &module) {
  constexpr unsigned maxRelatives = 64;
  DenseMap<const llvm::Value *, unsigned> counts;
  auto isLiteral = llvm::IsaPred<llvm::ConstantInt>;
  for (const llvm::Function &function : module)
    for (const llvm::Instruction &each : llvm::instructions(function)) {
      bool adds = each.getOpcode() == llvm::Instruction::Add || isa<llvm::GetElementPtrInst>(each);
      if (each.getOpcode() != llvm::Instruction::Mul &&
          !(adds && llvm::none_of(each.operand_values(), isLiteral)))
        continue;
      for (const llvm::Value *operand : each.operand_values())
        if (!isa<llvm::Constant>(operand) && ++counts[operand] > maxRelatives)
          return true;
    }
  return false;
}

/// LLVM's vectoriser compares the addresses of every two accesses, however long their sums.
bool hasManyGlobalAccesses(const llvm::Module &module) {
  constexpr int most = 256;
  auto isGlobal = [](const llvm::Instruction &each) {
    return isa<llvm::LoadInst, llvm::StoreInst>(each) && llvm::getLoadStoreAddressSpace(&each) == 1;
  };
  return llvm::any_of(module, [&](const llvm::Function &function) {
    return llvm::count_if(llvm::instructions(function), isGlobal) > most;
  });
}

struct Without : llvm::OptPassGate {
  bool isEnabled() const override { return true; }
  bool shouldRunPass(StringRef name, StringRef) const override {
    return !llvm::is_contained(names, name);
  }

  SmallVector<StringRef> names;
};

} // namespace

std::string generateCode(llvm::Module &module, llvm::TargetMachine &machine,
                         llvm::CodeGenFileType kind) {
  SmallString<0> bytes;
  llvm::raw_svector_ostream os(bytes);
  llvm::legacy::PassManager passes;
  machine.addPassesToEmitFile(passes, os, nullptr, kind);
  Without gate;
  // `ptxas` makes the same code of PTX without them.
  if (machine.getTargetTriple().isNVPTX() || hasManyRelatives(module))
    gate.names = {"slsr", "nary-reassociate"};
  if (machine.getTargetTriple().isNVPTX())
    gate.names.push_back("early-cse");
  if (hasManyGlobalAccesses(module))
    gate.names.push_back("load-store-vectorizer");
  llvm::OptPassGate &usual = module.getContext().getOptPassGate();
  module.getContext().setOptPassGate(gate);
  passes.run(module);
  module.getContext().setOptPassGate(usual);
  return std::string(bytes);
}

} // namespace heddle::backend
