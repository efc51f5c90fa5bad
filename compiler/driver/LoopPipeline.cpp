#include "compiler/driver/LoopPipeline.h"

#include "compiler/frontend/Passes.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/SCF/Transforms/Passes.h"
#include "mlir/Transforms/Passes.h"

namespace heddle {

void addLoopPasses(OpPassManager &passes, StringRef entry) {
  passes.addPass(createInlinerPass());
  passes.addPass(createConvertLinalgToParallelLoopsPass());
  passes.addPass(createForallToParallelLoopPass());
  passes.addPass(createLowerAffinePass());
  // Loops fuse only if their bounds are the same values.
  passes.addPass(createLoopInvariantCodeMotionPass());
  passes.addPass(createCSEPass());
  passes.addPass(frontend::createFuseParallelLoops());
  // This merges a loop with the only one within it.
  passes.addPass(createCanonicalizerPass());
  passes.addPass(frontend::createLaunchLoops({entry.str()}));
  passes.addPass(createCSEPass());
}

} // namespace heddle
