// From a `gpu.module` to the LLVM IR that a bundle keeps for AMD.
#include "compiler/backend/Passes.h"
#include "compiler/backend/amd/Libraries.h"
#include "compiler/thread/Lowering.h"

#include "mlir/Conversion/ConvertToLLVM/ToLLVMPass.h"
#include "mlir/Conversion/GPUToROCDL/GPUToROCDLPass.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/IR/MDBuilder.h"

namespace heddle {

using namespace backend;

namespace {

constexpr unsigned ldsSpace = 3;

bool isDirectLoad(const llvm::Instruction &instruction) {
  using namespace llvm::Intrinsic;
  const auto *call = dyn_cast<llvm::IntrinsicInst>(&instruction);
  return call && llvm::is_contained<ID>({amdgcn_raw_ptr_buffer_load_lds, amdgcn_global_load_lds},
                                        call->getIntrinsicID());
}

/// LLVM would wait for every direct load before each access to LDS. The tile level has placed the
/// waits that are needed, so LLVM is told that the two never alias.
void separateDirectLoads(llvm::Function &kernel) {
  if (llvm::none_of(llvm::instructions(kernel), isDirectLoad))
    return;
  llvm::MDBuilder b(kernel.getContext());
  llvm::MDNode *copies = llvm::MDNode::get(
      kernel.getContext(), b.createAliasScope("direct loads", b.createAliasScopeDomain("heddle")));
  for (llvm::Instruction &instruction : llvm::instructions(kernel)) {
    auto isInLds = [](llvm::Value *value) {
      return value->getType()->isPointerTy() &&
             value->getType()->getPointerAddressSpace() == ldsSpace;
    };
    if (isDirectLoad(instruction))
      instruction.setMetadata(llvm::LLVMContext::MD_alias_scope, copies);
    else if (instruction.mayReadOrWriteMemory() &&
             llvm::any_of(instruction.operand_values(), isInLds))
      instruction.setMetadata(llvm::LLVMContext::MD_noalias, copies);
  }
}

void refineInstructions(llvm::Function &function) {
  llvm::LLVMContext &context = function.getContext();
  for (llvm::Instruction &instruction : llvm::instructions(function)) {
    // As PTX's `div.full`: to LLVM, an approximate division has no range.
    if (instruction.getOpcode() == llvm::Instruction::FDiv && instruction.hasApproxFunc()) {
      instruction.setHasApproxFunc(false);
      instruction.setMetadata(llvm::LLVMContext::MD_fpmath,
                              llvm::MDBuilder(context).createFPMath(2.5F));
    }
    // Without these promises most atomics become loops. Only the system's scope reaches the host.
    if (auto *atomic = dyn_cast<llvm::AtomicRMWInst>(&instruction);
        atomic && atomic->getSyncScopeID() != llvm::SyncScope::System)
      for (const char *name : {"amdgpu.no.fine.grained.memory", "amdgpu.no.remote.memory",
                               "amdgpu.ignore.denormal.mode"})
        atomic->setMetadata(name, llvm::MDNode::get(context, {}));
  }
}

/// If nothing else is in LDS, the tiles' buffers start at 0, which LLVM would learn too late to
/// use.
void placeBuffersAtZero(llvm::Module &module) {
  llvm::GlobalVariable *buffers = module.getNamedGlobal(thread::sharedSymbol);
  auto isInLds = [](llvm::GlobalVariable &global) { return global.getAddressSpace() == ldsSpace; };
  if (buffers && llvm::count_if(module.globals(), isInLds) == 1)
    buffers->replaceAllUsesWith(llvm::ConstantPointerNull::get(buffers->getType()));
}

void prepare(llvm::Module &module, const Chip &chip, const CodeOptions &options) {
  if (!module.getModuleFlag("amdhsa_code_object_version"))
    module.addModuleFlag(llvm::Module::Error, "amdhsa_code_object_version", 500);
  if (options.fromTiles)
    placeBuffersAtZero(module);
  for (llvm::Function &function : module.getFunctionDefs()) {
    function.addFnAttr("target-cpu", chip.name);
    // A call costs more here than code does: it needs a stack, and fixes the registers' count.
    if (!function.hasKernelCallingConv() && !function.hasFnAttribute(llvm::Attribute::NoInline))
      function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
  for (llvm::Function *kernel : prepareFunctions(module, options)) {
    refineInstructions(*kernel);
    if (options.fromTiles)
      separateDirectLoads(*kernel);
    else if (!kernel->hasMetadata("reqd_work_group_size"))
      kernel->addFnAttr("amdgpu-flat-work-group-size", "1," + std::to_string(chip.maxThreads));
    if (options.maxRegisters)
      kernel->addFnAttr("amdgpu-num-vgpr", std::to_string(options.maxRegisters));
    if (options.wavesPerEu)
      kernel->addFnAttr("amdgpu-waves-per-eu", llvm::formatv("{0},{0}", options.wavesPerEu).str());
    // These arrive in scalar registers, where the firmware can do that.
    for (llvm::Argument &argument : kernel->args())
      if (chip.generation == 942 || chip.generation == 950)
        argument.addAttr(llvm::Attribute::InReg);
  }
}

class AmdBackend final : public ThreadBackend {
  SmallVector<StringRef> dialects() const override { return {"amdgpu", "rocdl"}; }
  std::unique_ptr<Pass> createLowerTiles() const override { return createAmdLowerTiles(); }
  std::unique_ptr<Pass> createDistributeContractions(bool allowTf32) const override {
    return createAmdDistributeContractions({allowTf32});
  }

  void addConversions(OpPassManager &module, const Chip &chip, bool fromTiles) const override {
    module.addPass(createAmdLowerMath());
    module.addPass(createAmdLowerAsserts());
    // Upstream's conversion first merges like blocks, which takes exponential time if both sides of
    // a branch end in many masked loads. So it gets a tile kernel while that is still structured.
    if (!fromTiles)
      module.addPass(createSCFToControlFlowPass());
    ConvertGpuOpsToROCDLOpsOptions toRocdl;
    toRocdl.chipset = chip.name;
    toRocdl.useBarePtrCallConv = true;
    toRocdl.runtime = gpu::amd::Runtime::HIP;
    module.addPass(createConvertGpuOpsToROCDLOps(toRocdl));
    if (fromTiles) {
      module.addPass(createSCFToControlFlowPass());
      ConvertToLLVMPassOptions branches;
      branches.filterDialects = {"arith", "cf"};
      module.addPass(createConvertToLLVMPass(branches));
    } else {
      module.addPass(createConvertVectorToLLVMPass());
      module.addPass(createConvertGpuOpsToROCDLOps(toRocdl));
    }
  }

  LLVM::DIEmissionKind lineInformation() const override {
    return LLVM::DIEmissionKind::LineTablesOnly;
  }

  LogicalResult emit(gpu::GPUModuleOp source, const Chip &chip, const CodeOptions &options,
                     std::string *llvmIr, std::string *text) const override {
    amd::Machine machine = amd::borrowMachine(chip.name);
    llvm::LLVMContext context;
    std::unique_ptr<llvm::Module> module = translate(source, *machine, context);
    if (!module || failed(amd::linkMath(*module, options.libraries, chip.name, source)))
      return failure();
    prepare(*module, chip, options);
    optimize(*module, *machine, options.fromTiles ? StringRef(tilePipeline) : "default<O3>");
    llvm::raw_string_ostream(llvmIr ? *llvmIr : *text) << *module;
    if (llvmIr && text)
      *text = *llvmIr;
    return failure(context.getDiagHandlerPtr()->HasErrors);
  }

  StringRef commentMark() const override { return ";"; }
};

} // namespace

const Backend &amdBackend() {
  static const AmdBackend instance;
  return instance;
}

} // namespace heddle
