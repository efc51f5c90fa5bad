#include "compiler/driver/Pipelines.h"

#include "compiler/backend/Passes.h"
#include "compiler/frontend/Passes.h"
#include "compiler/thread/Passes.h"
#include "compiler/tile/transforms/Passes.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/NVGPUToNVVM/NVGPUToNVVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Conversion/VectorToSCF/VectorToSCF.h"
#include "mlir/Dialect/LLVMIR/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Transforms/Passes.h"

namespace heddle {

static void addCleanUp(OpPassManager &passes) {
  passes.addPass(createCanonicalizerPass());
  passes.addPass(createCSEPass());
}

void addTritonPasses(OpPassManager &passes, const CompileOptions &options) {
  passes.addPass(frontend::createImportTriton({options.fuseMultiplyAdd}));
}

void addTilePasses(OpPassManager &passes, const CompileOptions &options) {
  using namespace tile;
  passes.addPass(createInlinerPass());
  passes.addPass(createSymbolDCEPass());
  OpPassManager &kernel = passes.nest<func::FuncOp>();

  // Addresses. They are measured as the user wrote them, with the user's promises in place.
  kernel.addPass(createMeasureAccesses());
  kernel.addPass(createCarryScalars());
  kernel.addPass(createRaiseBlocks());
  kernel.addPass(createFitDots({options.allowTf32}));
  // A tile that is hoisted out of a loop is also converted or staged only once.
  kernel.addPass(createLoopInvariantCodeMotionPass());
  addCleanUp(kernel);

  // Layouts, and then every exchange between warps becomes a store and a load on a buffer.
  kernel.addPass(createAssignLayouts());
  kernel.addPass(createSplitReductions());
  kernel.addPass(createStageDots());
  kernel.addPass(createAddScratch());
  addCleanUp(kernel);
  kernel.addPass(createPlanConversions());

  // Rings take over some of those buffers, and get the room that the others leave.
  kernel.addPass(createFormRings());
  kernel.addPass(createFitRings());
  kernel.addPass(createRotateRings());
  addCleanUp(kernel);

  // Hazards depend on which buffers overlap.
  kernel.addPass(createAllocateShared());
  kernel.addPass(createInsertBarriers());
}

void addTileToThreadPasses(OpPassManager &passes) {
  passes.addPass(backend::createNvidiaLowerTiles());
}

void addThreadPasses(OpPassManager &passes) {
  OpPassManager &module = passes.nest<gpu::GPUModuleOp>();
  module.addPass(createLowerAffinePass());
  module.addPass(createConvertVectorToSCFPass(VectorTransferToSCFOptions().enableFullUnroll()));
  module.addPass(thread::createExpandSubgroupOps());
  addCleanUp(module);
  module.addPass(thread::createExtractAddresses());
  module.addPass(thread::createCastAddressSpaces());
  module.addPass(thread::createScalarizeMath());
  module.addPass(createCSEPass());
}

void addThreadToLLVMPasses(OpPassManager &passes, bool fromTiles) {
  OpPassManager &module = passes.nest<gpu::GPUModuleOp>();
  if (!fromTiles) {
    module.addPass(thread::createExpandDynamicShapes());
    module.addPass(memref::createExpandStridedMetadataPass());
    module.addPass(createLowerAffinePass());
    module.addPass(createConvertNVGPUToNVVMPass());
  }
  module.addPass(backend::createNvidiaLowerMath());
  module.addPass(createSCFToControlFlowPass());
  ConvertGpuOpsToNVVMOpsOptions toNvvm;
  toNvvm.useBarePtrCallConv = true;
  module.addPass(createConvertGpuOpsToNVVMOps(toNvvm));
  if (!fromTiles) {
    module.addPass(createConvertVectorToLLVMPass());
    module.addPass(createConvertGpuOpsToNVVMOps(toNvvm));
    module.addPass(createConvertNVVMToLLVMPass());
  }
  module.addPass(createReconcileUnrealizedCastsPass());
  // Lines alone: they leave the code as it is, and let a fault name its source.
  passes.addPass(LLVM::createDIScopeForLLVMFuncOpPass({LLVM::DIEmissionKind::DebugDirectivesOnly}));
}

} // namespace heddle
