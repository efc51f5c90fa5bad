#include "compiler/backend/Passes.h"
#include "compiler/backend/nvidia/Ptx.h"

#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/NVGPUToNVVM/NVGPUToNVVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"

namespace heddle {
namespace backend {
namespace {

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

  LogicalResult emit(gpu::GPUModuleOp module, const Chip &chip, const CodeOptions &options,
                     std::string *llvmIr, std::string *text) const override {
    return nvidia::emitPtx(module, chip, options, llvmIr, text);
  }

  StringRef commentMark() const override { return "//"; }
};

} // namespace
} // namespace backend

const Backend &nvidiaBackend() {
  static const backend::NvidiaBackend instance;
  return instance;
}

} // namespace heddle
