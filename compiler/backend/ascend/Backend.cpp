// Ascend's pipeline and its passes: from tile kernels to the text that Huawei's compiler reads.
#include "compiler/backend/Backend.h"

#include "compiler/backend/Passes.h"
#include "compiler/backend/ascend/Lowering.h"
#include "compiler/plan/ir/Plan.h"
#include "compiler/tile/explicit/Passes.h"
#include "compiler/tile/transforms/Passes.h"

#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Support/ToolUtilities.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/Regex.h"

namespace heddle::backend {
#define GEN_PASS_DEF_ASCENDFORWARDBUFFERS
#define GEN_PASS_DEF_ASCENDLOWERTILES
#include "compiler/backend/Passes.h.inc"

namespace {

struct AscendForwardBuffers : impl::AscendForwardBuffersBase<AscendForwardBuffers> {
  void runOnOperation() override {
    OpPassManager passes(func::FuncOp::getOperationName());
    passes.addPass(tile::createResolvePointers());
    passes.addPass(tile::createForwardBuffers());
    for (func::FuncOp kernel : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (!tile::containsOp<tile::LocalAllocOp>(kernel))
        continue;
      auto trial = cast<func::FuncOp>(OpBuilder(kernel).clone(*kernel));
      if (failed(runPipeline(passes, trial)))
        return signalPassFailure();
      if (!tile::containsOp<tile::AllocOp>(trial)) {
        kernel.erase();
        continue;
      }
      kernel.emitRemark("some buffer must stay, so all of this kernel's buffers do");
      trial.erase();
    }
  }
};

struct AscendLowerTiles : impl::AscendLowerTilesBase<AscendLowerTiles> {
  void getDependentDialects(DialectRegistry &registry) const override {
    AscendLowerTilesBase::getDependentDialects(registry);
    registry.insert<ub::UBDialect>();
    ascend::registerHivmDialects(registry);
  }

  void runOnOperation() override {
    for (func::FuncOp kernel : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (!kernel->hasAttr(tile::kernelAttr))
        continue;
      if (failed(ascend::Lowering(kernel).run()))
        return signalPassFailure();
      kernel.erase();
    }
  }
};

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
    module.addPass(createAscendForwardBuffers());
    OpPassManager &kernel = module.nest<func::FuncOp>();
    kernel.addPass(tile::createCarryScalars());
    kernel.addPass(tile::createMeasureAccesses());
    kernel.addPass(tile::createCarryScalars());
    kernel.addPass(tile::createRaiseBlocks());
    module.addPass(createCanonicalizerPass());
    module.addPass(createCSEPass());
    module.addNestedPass<func::FuncOp>(tile::createMarkUnusedWraps());
  }

  void addConversions(OpPassManager &module) const override {
    module.addPass(createAscendLowerTiles());
    module.addPass(createCSEPass());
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
} // namespace heddle::backend

const heddle::Backend &heddle::ascendBackend() {
  static const backend::AscendBackend instance;
  return instance;
}
