// From a `gpu.module` to PTX.
#include "compiler/backend/Llvm.h"
#include "compiler/backend/Passes.h"
#include "compiler/backend/nvidia/InlinePtx.h"
#include "compiler/tile/ir/Channel.h"

#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/NVGPUToNVVM/NVGPUToNVVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Support/KnownBits.h"

namespace heddle {

using namespace backend;
using nvidia::lineMark;

namespace {

bool needsLibdevice(const llvm::Function &function) {
  constexpr std::array<StringLiteral, 6> provided = {"__assertfail", "vprintf",        "malloc",
                                                     "free",         "__nvvm_reflect", "abort"};
  return isUndefined(function) && !llvm::is_contained(provided, function.getName());
}

/// What the tile level has settled about a launch, in NVVM's words.
void spellLaunchSettings(LLVM::LLVMFuncOp kernel) {
  Builder b(kernel);
  if (Attribute registers = kernel->removeAttr(tile::registersAttr))
    kernel->setAttr("nvvm.maxnreg", registers);
  if (auto blocks = dyn_cast_or_null<IntegerAttr>(kernel->removeAttr(tile::clusterAttr)))
    kernel->setAttr("nvvm.cluster_dim", b.getDenseI32ArrayAttr({int(blocks.getInt()), 1, 1}));
  // TMA reads a tensor map where the launch left it.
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

/// LLVM 22 turns `y < 64 ? x << y : 0` into one PTX shift, which reads only the low half of y. It
/// does not once the amount is masked, and that changes no shift that has a value.
void maskWideShifts(llvm::Module &module) {
  for (llvm::Function &function : module)
    for (llvm::Instruction &shift : llvm::instructions(function))
      if (shift.isLogicalShift() && shift.getType()->getScalarSizeInBits() == 64 &&
          llvm::computeKnownBits(shift.getOperand(1), module.getDataLayout()).countMaxActiveBits() >
              32)
        shift.setOperand(1, llvm::IRBuilder<>(&shift).CreateAnd(shift.getOperand(1), 63));
}

/// In a pair of half floats of which one is a negative constant, `ptxas` 12.8 to 13 takes that for
/// a negation, and may then drop it. It leaves alone a constant that `prmt` puts in place.
void hideNegativeHalves(llvm::Module &module) {
  auto hide = [](llvm::Use &use) {
    auto *pair = dyn_cast<llvm::FixedVectorType>(use->getType());
    if (!pair || pair->getNumElements() != 2 || !pair->getElementType()->is16bitFPTy() ||
        isa<llvm::Constant>(use))
      return;
    auto *cast = dyn_cast<llvm::BitCastInst>(use);
    llvm::Value *source = cast ? cast->getOperand(0) : use.get();
    if (!source->getType()->isVectorTy() || source->getType()->getScalarSizeInBits() != 16)
      return;
    llvm::IRBuilder<> b(llvm::cast<llvm::Instruction>(use.getUser()));
    llvm::Type *word = b.getInt32Ty();
    for (unsigned half : {0, 1}) {
      llvm::Value *element = llvm::findScalarElement(source, half);
      if (!isa_and_nonnull<llvm::ConstantFP, llvm::ConstantInt>(element))
        continue;
      auto *bits = llvm::cast<llvm::ConstantInt>(b.CreateBitCast(element, b.getInt16Ty()));
      if (!bits->isNegative())
        continue;
      auto *permute = llvm::InlineAsm::get(
          llvm::FunctionType::get(word, {word, word}, false),
          half ? "prmt.b32 $0, $1, $2, 0x1054;" : "prmt.b32 $0, $1, $2, 0x7610;", "=r,n,r", false);
      use.set(b.CreateBitCast(
          b.CreateCall(permute, {b.CreateZExt(bits, word), b.CreateBitCast(use, word)}), pair));
    }
  };
  for (llvm::Function &function : module)
    for (llvm::Instruction &each : llvm::instructions(function))
      if (isa<llvm::BinaryOperator, llvm::UnaryOperator, llvm::FCmpInst, llvm::IntrinsicInst>(each))
        llvm::for_each(each.operands(), hide);
}

void prepare(llvm::Module &module, const CodeOptions &options) {
  storeHalvesAsBits(module);
  module.addModuleFlag(llvm::Module::Override, "nvvm-reflect-ftz",
                       options.flushSubnormals || options.flushInLibdevice);
  for (llvm::Function *kernel : prepareFunctions(module, options)) {
    if (options.maxRegisters)
      kernel->addFnAttr("nvvm.maxnreg", std::to_string(options.maxRegisters));
    if (options.fromTiles)
      annotateAssembly(*kernel);
  }
}

/// A `.loc` names its file by a number that only LLVM knows, so each mark takes the last one's.
std::string resolveLineMarks(StringRef ptx) {
  std::string resolved;
  for (size_t mark; (mark = ptx.find(lineMark)) != StringRef::npos;) {
    resolved += ptx.take_front(mark);
    auto [line, rest] = ptx.drop_front(mark + lineMark.size()).split('\n');
    if (size_t last = resolved.rfind(".loc\t"); last != std::string::npos)
      resolved += (StringRef(resolved).drop_front(last).split(' ').first + " " + line + " 0").str();
    resolved += '\n';
    ptx = rest;
  }
  return resolved + ptx.str();
}

class NvidiaBackend final : public ThreadBackend {
  SmallVector<StringRef> dialects() const override { return {"nvgpu", "nvvm"}; }
  std::unique_ptr<Pass> createLowerTiles() const override { return createNvidiaLowerTiles(); }
  std::unique_ptr<Pass> createDistributeContractions(bool allowTf32) const override {
    return createNvidiaDistributeContractions({allowTf32});
  }

  void addConversions(OpPassManager &module, const Chip &chip, bool fromTiles) const override {
    if (!fromTiles)
      module.addPass(createConvertNVGPUToNVVMPass());
    module.addPass(createNvidiaLowerMath());
    module.addPass(createSCFToControlFlowPass());
    if (fromTiles)
      return module.addPass(createNvidiaLowerToNvvm());
    ConvertGpuOpsToNVVMOpsOptions toNvvm;
    toNvvm.useBarePtrCallConv = true;
    module.addPass(createConvertGpuOpsToNVVMOps(toNvvm));
    module.addPass(createConvertVectorToLLVMPass());
    module.addPass(createConvertGpuOpsToNVVMOps(toNvvm));
    module.addPass(createConvertNVVMToLLVMPass());
  }

  LLVM::DIEmissionKind lineInformation() const override {
    return LLVM::DIEmissionKind::DebugDirectivesOnly;
  }

  LogicalResult emit(gpu::GPUModuleOp source, const Chip &chip, const CodeOptions &options,
                     std::string *llvmIr, std::string *text) const override {
    std::unique_ptr<llvm::TargetMachine> machine = createMachine(
        "nvptx64-nvidia-cuda", chip.architecture(), "+ptx" + std::to_string(chip.isaVersion));
    if (options.fromTiles)
      llvm::for_each(source.getOps<LLVM::LLVMFuncOp>(), spellLaunchSettings);
    llvm::LLVMContext context;
    std::unique_ptr<llvm::Module> module = translate(source, *machine, context);
    Library libdevice{"libdevice", "Triton and with the CUDA toolkit",
                      options.libraries.at("libdevice")};
    if (!module || failed(linkLibrary(*module, libdevice, needsLibdevice, source)))
      return failure();
    prepare(*module, options);
    optimize(*module, *machine,
             options.fromTiles ? ("nvvm-reflect," + tilePipeline).str() : "default<O3>");
    maskWideShifts(*module);
    hideNegativeHalves(*module);
    if (llvmIr)
      llvm::raw_string_ostream(*llvmIr) << *module;
    if (text)
      *text =
          resolveLineMarks(generateCode(*module, *machine, llvm::CodeGenFileType::AssemblyFile));
    return failure(context.getDiagHandlerPtr()->HasErrors);
  }

  StringRef commentMark() const override { return "//"; }
};

} // namespace

const Backend &nvidiaBackend() {
  static const NvidiaBackend instance;
  return instance;
}

} // namespace heddle
