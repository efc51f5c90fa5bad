// Any text is refused, or is read and imported. The seeds make this a run on TTIR or on StableHLO.
// The import is included because it does most of the checking of both.
#include "compiler/frontend/Passes.h"
#include "compiler/frontend/Reader.h"
#include "compiler/frontend/stablehlo/Stablehlo.h"
#include "compiler/frontend/triton/Triton.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"

using namespace heddle;

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's hook.
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  DialectRegistry registry;
  registry.insert<tt::TTDialect, frontend::StablehloDialect, frontend::ChloDialect,
                  frontend::ShardyDialect, arith::ArithDialect, cf::ControlFlowDialect,
                  func::FuncDialect, math::MathDialect, scf::SCFDialect>();
  // A context never frees an attribute, and making one costs more than most inputs do.
  static std::optional<MLIRContext> context;
  static unsigned inputs = 0;
  if (inputs++ % 1000 == 0)
    context.emplace(registry, MLIRContext::Threading::DISABLED).printOpOnDiagnostic(false);
  ScopedDiagnosticHandler quiet(&*context, [](Diagnostic &) {});

  OwningOpRef<ModuleOp> module = readModule({data, size}, "input.mlir", *context);
  if (!module)
    return 0;
  PassManager passes(&*context);
  if (!module->getOps<tt::FuncOp>().empty())
    passes.addPass(frontend::createImportTriton());
  else if (frontend::isTensorProgram(*module))
    passes.addPass(frontend::createImportTensors());
  (void)passes.run(*module);
  return 0;
}
