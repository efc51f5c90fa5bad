#include "compiler/backend/amd/FinalIr.h"

#include "compiler/backend/Symbol.h"
#include "compiler/backend/amd/Libraries.h"
#include "compiler/backend/amd/Machine.h"
#include "compiler/thread/Lowering.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/IR/MDBuilder.h"

namespace heddle::amd {

namespace {

constexpr unsigned ldsSpace = 3;

bool isDirectLoad(const llvm::Instruction &instruction) {
  using namespace llvm::Intrinsic;
  const auto *call = dyn_cast<llvm::IntrinsicInst>(&instruction);
  return call && llvm::is_contained<ID>({amdgcn_raw_ptr_buffer_load_lds, amdgcn_global_load_lds},
                                        call->getIntrinsicID());
}

/// LLVM would wait for every direct load before each access to LDS. The tile level has placed the
/// waits that are needed, so it is told that the two never meet.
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
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.addFnAttr("target-cpu", chip.name);
    if (options.flushSubnormals)
      function.addFnAttr("denormal-fp-math-f32", "preserve-sign,preserve-sign");
    if (function.getCallingConv() != llvm::CallingConv::AMDGPU_KERNEL) {
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
      // A call costs more here than code does: it needs a stack, and fixes the registers' count.
      if (!function.hasFnAttribute(llvm::Attribute::NoInline))
        function.addFnAttr(llvm::Attribute::AlwaysInline);
      continue;
    }
    function.setName(backend::symbolOf(function.getName()));
    refineInstructions(function);
    if (options.fromTiles)
      separateDirectLoads(function);
    else if (!function.hasMetadata("reqd_work_group_size"))
      function.addFnAttr("amdgpu-flat-work-group-size", "1," + std::to_string(chip.maxThreads));
    if (options.maxRegisters)
      function.addFnAttr("amdgpu-num-vgpr", std::to_string(options.maxRegisters));
    if (options.wavesPerEu)
      function.addFnAttr("amdgpu-waves-per-eu", llvm::formatv("{0},{0}", options.wavesPerEu).str());
    // These arrive in scalar registers, where the firmware can do that.
    for (llvm::Argument &argument : function.args())
      if (chip.generation == 942 || chip.generation == 950)
        argument.addAttr(llvm::Attribute::InReg);
  }
}

} // namespace

LogicalResult emitFinalIr(gpu::GPUModuleOp source, const Chip &chip, const CodeOptions &options,
                          std::string &text) {
  Machine machine = borrowMachine(chip.name);
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module = backend::translate(source, *machine, context);
  if (!module || failed(linkMath(*module, options.libraries, chip.name, source)))
    return failure();
  prepare(*module, chip, options);
  backend::optimize(*module, *machine,
                    options.fromTiles ? StringRef(backend::tilePipeline) : "default<O3>");
  llvm::raw_string_ostream(text) << *module;
  return failure(context.getDiagHandlerPtr()->HasErrors);
}

} // namespace heddle::amd
