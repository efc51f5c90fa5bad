#include "compiler/backend/Backend.h"

#include "compiler/backend/Passes.h"
#include "compiler/plan/ir/Plan.h"
#include "compiler/tile/ir/Kernel.h"
#include "compiler/tile/transforms/Passes.h"

#include "mlir/IR/Iterators.h"
#include "mlir/Support/ToolUtilities.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/Regex.h"

namespace heddle {
namespace {

/// Upstream takes an op that it does not know to have effects.
void eraseUnusedTensors(ModuleOp module) {
  module.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->getNumResults() && op->use_empty() && (!op->isRegistered() || isOpTriviallyDead(op)))
      op->erase();
  });
}

/// Huawei's compiler is built on MLIR 19, where `to_tensor` does not spell its result's type.
std::string asMlir19(ModuleOp module) {
  std::string printed, text;
  llvm::raw_string_ostream out(printed);
  module->print(out, OpPrintingFlags().enableDebugInfo());
  llvm::Regex toTensor("^( *%[0-9]+ = bufferization.to_tensor .*) to tensor<[^>]*>");
  for (StringRef line : llvm::split(StringRef(printed).rtrim(), '\n'))
    text += toTensor.sub("\\1", line) + "\n";
  return text;
}

class AscendBackend final : public TileBackend {
  void addTilePasses(OpPassManager &module) const override {
    module.addPass(createInlinerPass());
    module.addPass(createSymbolDCEPass());
    module.addPass(backend::createAscendForwardBuffers());
    OpPassManager &kernel = module.nest<func::FuncOp>();
    kernel.addPass(tile::createCarryScalars());
    kernel.addPass(tile::createMeasureAccesses());
    kernel.addPass(tile::createCarryScalars());
    kernel.addPass(tile::createRaiseBlocks());
    module.addPass(createCanonicalizerPass());
    module.addPass(createCSEPass());
    module.addNestedPass<func::FuncOp>(tile::createMarkUnusedWraps());
  }

  LogicalResult emit(ModuleOp module, std::string &text) const override {
    // The launches are the host's business, which reads them from a comment.
    std::string plans;
    for (auto plan : llvm::make_early_inc_range(module.getOps<plan::FuncOp>())) {
      llvm::raw_string_ostream out(plans);
      plan->print(out, OpPrintingFlags().useLocalScope());
      out << "\n";
      plan.erase();
    }
    PassManager passes(module.getContext());
    passes.addPass(backend::createAscendLowerTiles());
    passes.addPass(createCSEPass());
    if (failed(passes.run(module)))
      return failure();
    eraseUnusedTensors(module);

    // Huawei's compiler takes one kernel in a module, and reports its errors at these lines.
    llvm::raw_string_ostream out(text);
    for (auto kernel : llvm::make_early_inc_range(module.getOps<func::FuncOp>())) {
      kernel.walk([&](Operation *op) {
        FileLineColLoc line = tile::sourceLine(op->getLoc());
        // MLIR 19 has no ranges of columns.
        op->setLoc(line ? FileLineColLoc::get(line.getFilename(), line.getLine(), line.getColumn())
                        : module.getLoc());
      });
      OwningOpRef<ModuleOp> own = ModuleOp::create(kernel.getLoc());
      kernel->moveBefore(own->getBody(), own->end());
      out << (text.empty() ? "" : kDefaultSplitMarker + std::string("\n")) << asMlir19(*own);
    }
    for (StringRef line : llvm::split(StringRef(plans).rtrim(), '\n'))
      out << "// " << line << "\n";
    return success();
  }
};

} // namespace

const Backend &ascendBackend() {
  static const AscendBackend instance;
  return instance;
}

} // namespace heddle
