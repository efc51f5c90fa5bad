#include "compiler/backend/Passes.h"
#include "compiler/backend/amd/FinalIr.h"

#include "mlir/Conversion/ConvertToLLVM/ToLLVMPass.h"
#include "mlir/Conversion/GPUToROCDL/GPUToROCDLPass.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"

namespace heddle {
namespace backend {
namespace {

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

  LogicalResult emit(gpu::GPUModuleOp module, const Chip &chip, const CodeOptions &options,
                     std::string *llvmIr, std::string *text) const override {
    if (failed(amd::emitFinalIr(module, chip, options, llvmIr ? *llvmIr : *text)))
      return failure();
    if (llvmIr && text)
      *text = *llvmIr;
    return success();
  }

  StringRef commentMark() const override { return ";"; }
};

} // namespace
} // namespace backend

const Backend &amdBackend() {
  static const backend::AmdBackend instance;
  return instance;
}

} // namespace heddle
