#include "compiler/backend/Passes.h"
#include "compiler/driver/Pipelines.h"
#include "compiler/driver/TensorPipeline.h"
#include "compiler/frontend/Passes.h"
#include "compiler/instrument/Passes.h"
#include "compiler/plan/transforms/Passes.h"
#include "compiler/thread/Passes.h"
#include "compiler/tile/explicit/Passes.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle {

void registerPasses() {
  frontend::registerFrontendPasses();
  registerTensorPasses();
  instrument::registerInstrumentPasses();
  plan::registerPlanPasses();
  tile::registerTilePasses();
  tile::registerExplicitPasses();
  thread::registerThreadPasses();
  backend::registerBackendPasses();
  PassPipelineRegistration<>("tile-pipeline", "Every pass of the tile level",
                             [](OpPassManager &passes) { addTilePasses(passes, {}); });
  PassPipelineRegistration<>("thread-pipeline", "Every pass for a hand-written gpu.func",
                             addThreadPasses);
}

} // namespace heddle
