#include "compiler/driver/TensorPipeline.h"

namespace heddle {

void addTensorPasses(mlir::OpPassManager &, const CompileOptions &) {}
void registerTensorPasses() {}

} // namespace heddle
