#include "compiler/driver/Pipelines.h"

#include "compiler/backend/Backend.h"
#include "compiler/backend/Passes.h"
#include "compiler/frontend/Passes.h"
#include "compiler/instrument/Passes.h"
#include "compiler/plan/transforms/Passes.h"
#include "compiler/tensor/Passes.h"
#include "compiler/thread/Passes.h"
#include "compiler/tile/explicit/Passes.h"
#include "compiler/tile/transforms/Passes.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/VectorToSCF/VectorToSCF.h"
#include "mlir/Dialect/LLVMIR/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/SCF/Transforms/Passes.h"
#include "mlir/Transforms/Passes.h"

namespace heddle {

static void addCleanUp(OpPassManager &passes) {
  passes.addPass(createCanonicalizerPass());
  passes.addPass(createCSEPass());
}

void addTritonPasses(OpPassManager &passes, const CompileOptions &options) {
  passes.addPass(frontend::createImportTriton({options.fuseMultiplyAdd, options.flushInLibrary}));
}

void addTensorPasses(OpPassManager &passes, const CompileOptions &options,
                     std::vector<KernelChoice> *choices) {
  using namespace fused;
  OpPassManager &program = passes.nest<func::FuncOp>();
  program.addPass(createFormMaps());
  program.addPass(createUpdateInPlace());
  program.addPass(createRecomputeScores());
  program.addPass(createFuse());
  program.addPass(createMergeSiblings());
  program.addPass(createOrderLaunches());
  program.addPass(createShareLaunches());

  // Splitting and padding depend on a map's strategy, and make new maps that need their own.
  program.addPass(createChooseStrategies({.allowTf32 = options.allowTf32}, options.tuned, choices));
  program.addPass(createSplitReductions());
  program.addPass(createPadOperands());
  program.addPass(createChooseStrategies({.onlyNew = true}));

  passes.addPass(createPlanLaunches());
  // Where a row fits one tile, its sweeps repeat the same load and exponential, and this merges
  // them.
  addCleanUp(passes);
}

void addLoopPasses(OpPassManager &passes, const CompileOptions &options) {
  passes.addPass(createInlinerPass());
  passes.addPass(createConvertLinalgToParallelLoopsPass());
  passes.addPass(createForallToParallelLoopPass());
  passes.addPass(createLowerAffinePass());
  // Loops fuse only if their bounds are the same values.
  passes.addPass(createLoopInvariantCodeMotionPass());
  passes.addPass(createCSEPass());
  passes.addPass(frontend::createFuseParallelLoops());
  // This merges perfectly nested parallel loops.
  passes.addPass(createCanonicalizerPass());
  passes.addPass(frontend::createLaunchLoops({options.entry}));
  passes.addPass(createCSEPass());
}

static void addSchedules(OpPassManager &passes) {
  using namespace tile;
  // Consumers prefetch the loads that no producer has taken. Some buffers become rings, which get
  // the shared memory that the other buffers leave.
  OpPassManager &rings = passes.nest<func::FuncOp>();
  rings.addPass(createScheduleLoops());
  rings.addPass(createFitRings());
  rings.addPass(createRestageOperands());
  rings.addPass(createOverlapDots());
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
    early.addPass(createPlaceOperands());
  } else {
    early.addPass(createRematerialize());
  }
  early.addPass(createSplitReductions());
  early.addPass(createStageDots());
  early.addPass(createAddScratch());
  addCleanUp(early);

  // A tensor map depends on its buffer's layout, so variants are split off only here.
  if (!asWritten) {
    passes.addPass(createAssumeApart());
    passes.addPass(createUseTma({options.maxRegisters > 0}));
  }
  passes.addPass(createMarkBufferAccesses());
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

void addThreadToLLVMPasses(OpPassManager &passes, const ThreadBackend &backend, const Chip &chip,
                           bool fromTiles) {
  OpPassManager &module = passes.nest<gpu::GPUModuleOp>();
  if (!fromTiles) {
    module.addPass(thread::createExpandDynamicShapes());
    module.addPass(memref::createExpandStridedMetadataPass());
    module.addPass(createLowerAffinePass());
  }
  backend.addConversions(module, chip, fromTiles);
  module.addPass(createReconcileUnrealizedCastsPass());
  // Line tables do not change the code, and let a fault name its source.
  passes.addPass(LLVM::createDIScopeForLLVMFuncOpPass({backend.lineInformation()}));
}

void registerPasses() {
  frontend::registerFrontendPasses();
  fused::registerTensorPasses();
  instrument::registerInstrumentPasses();
  plan::registerPlanPasses();
  tile::registerTilePasses();
  tile::registerExplicitPasses();
  thread::registerThreadPasses();
  backend::registerBackendPasses();
  PassPipelineRegistration<>("tensor-pipeline", "Every pass of the tensor level",
                             [](OpPassManager &passes) { addTensorPasses(passes, {}); });
  PassPipelineRegistration<>("tile-pipeline", "Every pass of the tile level",
                             [](OpPassManager &passes) { addTilePasses(passes, {}); });
  PassPipelineRegistration<>("thread-pipeline", "Every pass for a hand-written gpu.func",
                             addThreadPasses);
}

} // namespace heddle
