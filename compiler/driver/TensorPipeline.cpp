#include "compiler/driver/TensorPipeline.h"

#include "compiler/tensor/Passes.h"

#include "mlir/Transforms/Passes.h"

namespace heddle {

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

  // Splits and padding act on a strategy, and make maps that need one.
  program.addPass(createChooseStrategies({.allowTf32 = options.allowTf32}, options.tuned, choices));
  program.addPass(createSplitReductions());
  program.addPass(createPadOperands());
  program.addPass(createChooseStrategies({.onlyNew = true}));

  passes.addPass(createPlanLaunches());
  // Where a row is one tile, this leaves one load and one exponential of those of its sweeps.
  passes.addPass(createCanonicalizerPass());
  passes.addPass(createCSEPass());
}

void registerTensorPasses() {
  fused::registerTensorPasses();
  PassPipelineRegistration<>("tensor-pipeline", "Every pass of the tensor level",
                             [](OpPassManager &passes) { addTensorPasses(passes, {}); });
}

} // namespace heddle
