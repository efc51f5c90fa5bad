#include "compiler/driver/Pipelines.h"

#include "compiler/backend/Passes.h"
#include "compiler/frontend/Passes.h"
#include "compiler/plan/ir/Plan.h"
#include "compiler/plan/transforms/Passes.h"
#include "compiler/thread/Passes.h"
#include "compiler/tile/explicit/Passes.h"
#include "compiler/tile/transforms/Passes.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ConvertToLLVM/ToLLVMPass.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/GPUToROCDL/GPUToROCDLPass.h"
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
  passes.addPass(frontend::createImportTriton({options.fuseMultiplyAdd, options.flushInLibrary}));
}

static void addSchedules(OpPassManager &passes) {
  using namespace tile;
  // What a producer has not taken, the consumers fetch ahead for themselves. Rings take over some
  // of the buffers, and get the room that the others leave.
  OpPassManager &rings = passes.nest<func::FuncOp>();
  rings.addPass(createScheduleLoops());
  rings.addPass(createFitRings());
  rings.addPass(createRestageOperands());
  rings.addPass(createOverlapProducts());
  rings.addPass(createExpandSchedules());
  rings.addPass(createStartLoads());
  rings.addPass(createHoldOperands());
  rings.addPass(createUseTensorMemory());
  passes.addPass(createPersistBlocks());
}

void addTilePasses(OpPassManager &passes, const CompileOptions &options, bool asWritten) {
  using namespace tile;
  passes.addPass(createInlinerPass());
  passes.addPass(createSymbolDCEPass());
  if (asWritten) {
    passes.addPass(createLaunchClusters());
    passes.addPass(createMakeMaps());
    passes.addNestedPass<func::FuncOp>(createNarrowClusterBarriers());
    passes.addNestedPass<func::FuncOp>(createPassCaptures());
    addCleanUp(passes.nest<func::FuncOp>());
  } else {
    passes.addNestedPass<func::FuncOp>(createResolvePointers());
    passes.addNestedPass<func::FuncOp>(createForwardBuffers());
  }

  // Addresses. They are measured as the user wrote them, with the user's promises in place.
  passes.addPass(createGuardSigns({options.deferFallbacks && options.onlyKernel.empty()}));
  if (!asWritten)
    passes.addPass(createGuardDescriptors());
  OpPassManager &early = passes.nest<func::FuncOp>();
  if (!asWritten) {
    early.addPass(createCarryScalars());
    early.addPass(createSimplifyLoads());
  }
  early.addPass(createMeasureAccesses());
  early.addPass(createCarryScalars());
  early.addPass(createRaiseBlocks());
  if (!asWritten && !options.maxRegisters)
    early.addPass(createAddWarps());
  if (!asWritten)
    early.addPass(createSwapOperands());
  early.addPass(createFitDots({options.allowTf32}));
  // A tile that is hoisted out of a loop is also converted or staged only once.
  early.addPass(createLoopInvariantCodeMotionPass());
  addCleanUp(early);
  early.addPass(createMarkUnusedWraps());
  early.addPass(createPeelLoops());
  early.addPass(createUnrollLoops());
  early.addPass(createSimplifyRanges());
  addCleanUp(early);

  // Layouts, and then every exchange between warps becomes a store and a load on a buffer.
  early.addPass(createAssignLayouts());
  if (asWritten) {
    early.addPass(createStartCopies());
    early.addPass(createPlaceFactors());
  } else {
    early.addPass(createRematerialize());
  }
  early.addPass(createSplitReductions());
  early.addPass(createStageDots());
  early.addPass(createAddScratch());
  addCleanUp(early);

  // A tensor map depends on its buffer's layout, so the variants part only here.
  if (!asWritten) {
    passes.addPass(createAssumeApart());
    passes.addPass(createUseCopyEngine({options.maxRegisters > 0}));
  }
  passes.addPass(createMarkNearBlocks());
  if (options.deferFallbacks)
    passes.addPass(plan::createSelectKernels({options.onlyKernel}));

  OpPassManager &moves = passes.nest<func::FuncOp>();
  if (!asWritten)
    moves.addPass(createSpecializeWarps());
  moves.addPass(createCanonicalizerPass());
  moves.addPass(createPlanConversions());
  moves.addPass(createSinkOps());
  if (asWritten)
    moves.addPass(createPlanRoles({options.maxRegisters}));
  else
    addSchedules(passes);

  // Hazards depend on which buffers overlap.
  OpPassManager &late = passes.nest<func::FuncOp>();
  addCleanUp(late);
  late.addPass(createAllocateShared());
  late.addPass(createInsertBarriers());
  late.addPass(createStaggerWarps());
  addCleanUp(passes.nest<plan::FuncOp>());
}

void addTileToThreadPasses(OpPassManager &passes, const Chip &chip) {
  passes.addPass(chip.vendor == Vendor::Amd ? backend::createAmdLowerTiles()
                                            : backend::createNvidiaLowerTiles());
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

static void addNvvmPasses(OpPassManager &module, bool fromTiles) {
  if (!fromTiles)
    module.addPass(createConvertNVGPUToNVVMPass());
  module.addPass(backend::createNvidiaLowerMath());
  module.addPass(createSCFToControlFlowPass());
  if (fromTiles)
    return module.addPass(backend::createNvidiaLowerToNvvm());
  ConvertGpuOpsToNVVMOpsOptions toNvvm;
  toNvvm.useBarePtrCallConv = true;
  module.addPass(createConvertGpuOpsToNVVMOps(toNvvm));
  module.addPass(createConvertVectorToLLVMPass());
  module.addPass(createConvertGpuOpsToNVVMOps(toNvvm));
  module.addPass(createConvertNVVMToLLVMPass());
}

static void addRocdlPasses(OpPassManager &module, const Chip &chip, bool fromTiles) {
  module.addPass(backend::createAmdLowerMath());
  module.addPass(backend::createAmdLowerAsserts());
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

void addThreadToLLVMPasses(OpPassManager &passes, const Chip &chip, bool fromTiles) {
  OpPassManager &module = passes.nest<gpu::GPUModuleOp>();
  if (!fromTiles) {
    module.addPass(thread::createExpandDynamicShapes());
    module.addPass(memref::createExpandStridedMetadataPass());
    module.addPass(createLowerAffinePass());
  }
  if (chip.vendor == Vendor::Amd)
    addRocdlPasses(module, chip, fromTiles);
  else
    addNvvmPasses(module, fromTiles);
  module.addPass(createReconcileUnrealizedCastsPass());
  // Lines alone: they leave the code as it is, and let a fault name its source.
  using enum LLVM::DIEmissionKind;
  passes.addPass(LLVM::createDIScopeForLLVMFuncOpPass(
      {chip.vendor == Vendor::Amd ? LineTablesOnly : DebugDirectivesOnly}));
}

} // namespace heddle
