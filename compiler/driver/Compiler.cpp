#include "compiler/driver/Compiler.h"

#include "compiler/backend/Backend.h"
#include "compiler/backend/Symbol.h"
#include "compiler/driver/Contexts.h"
#include "compiler/driver/KernelEntries.h"
#include "compiler/driver/LoopPipeline.h"
#include "compiler/driver/Pipelines.h"
#include "compiler/driver/Reporter.h"
#include "compiler/driver/Signature.h"
#include "compiler/driver/TensorPipeline.h"
#include "compiler/driver/ThreadFunctions.h"
#include "compiler/frontend/Passes.h"
#include "compiler/frontend/Reader.h"
#include "compiler/frontend/functions/ThreadFunctions.h"
#include "compiler/frontend/triton/Triton.h"
#include "compiler/instrument/Passes.h"
#include "compiler/plan/ir/Plan.h"
#include "compiler/tile/ir/Channel.h"

#include "mlir/IR/Verifier.h"

namespace heddle {

namespace {

/// A call site whose callee has no line becomes its caller's. MLIR's pass that makes debug scopes
/// would crash on it.
Location withLines(Location location) {
  auto call = dyn_cast<CallSiteLoc>(location);
  if (!call)
    return location;
  Location callee = withLines(call.getCallee());
  if (!callee->findInstanceOf<FileLineColLoc>())
    return withLines(call.getCaller());
  return callee == call.getCallee() ? location : CallSiteLoc::get(callee, call.getCaller());
}

/// One program on its way down the levels. Each step returns whether to go on.
class Compilation {
public:
  Compilation(MLIRContext &context, StringRef fileName, const CompileOptions &options,
              const Backend &backend, CompileResult &result, bool (*givesUp)())
      : options(options), threads(dynamic_cast<const ThreadBackend *>(&backend)),
        tiles(dynamic_cast<const TileBackend *>(&backend)), result(result), givesUp(givesUp),
        context(context), reporter(context, fileName, result),
        start(FileLineColLoc::get(&context, fileName, 1, 1)) {}

  void run(StringRef source, StringRef fileName) {
    result.status = CompileResult::Status::Refused;
    module = readModule(source, fileName, context);
    if (!module || !applyOptions())
      return;
    bool fromTriton = has<tt::FuncOp>();
    if (fromTriton && !importTriton())
      return;
    if (!fromTriton && !has<gpu::GPUModuleOp>() && frontend::isTensorProgram(*module) &&
        !lowerTensors())
      return;
    if (frontend::isLoopProgram(*module) &&
        !runPasses([&](auto &pm) { addLoopPasses(pm, options.entry); }))
      return;
    if (failed(addKernelEntries(*module)))
      return;
    if (tiles)
      return leaveAtTiles();
    if (!(has<gpu::GPUModuleOp>() ? enterThreadLevel() : lowerTiles()))
      return;
    if (passLevel(Level::Thread))
      lowerThreads(fromTriton);
  }

private:
  template <typename Op>
  bool has() {
    return !module->getOps<Op>().empty();
  }

  bool refuse(Location location, const Twine &message) {
    emitError(location, message);
    return false;
  }

  /// A file that has passed the tile level keeps the warps and the chip that it was laid out for.
  bool applyOptions() {
    Builder b(&context);
    chip = findChip(options.target);
    if (!chip)
      return refuse(start, "unknown target '" + options.target + "'");
    if (auto target = (*module)->getAttrOfType<StringAttr>(tile::targetAttr);
        target && findChip(target) != chip)
      return refuse(module->getLoc(),
                    "this program is for " + target.getValue() + ", not " + chip->name);
    NamedAttrList settings;
    settings.set(tile::targetAttr, b.getStringAttr(chip->name));
    settings.set(tile::numWarpsAttr, b.getI32IntegerAttr(options.numWarps));
    settings.set(tile::numStagesAttr, b.getI32IntegerAttr(options.numStages));
    if (options.matrixSide > 0)
      settings.set(tile::matrixSideAttr, b.getI32IntegerAttr(options.matrixSide));
    if (!options.disabled.empty())
      settings.set("tile.disabled",
                   b.getStrArrayAttr(llvm::to_vector_of<StringRef>(options.disabled)));
    module->getOperation()->setLoc(start);
    for (NamedAttribute setting : settings)
      if (!(*module)->hasAttr(setting.getName()))
        (*module)->setAttr(setting.getName(), setting.getValue());
    return llvm::all_of(settings, [&](NamedAttribute setting) {
      return succeeded(setting.getNameDialect()->verifyOperationAttribute(*module, setting));
    });
  }

  bool runPasses(function_ref<void(OpPassManager &)> add) {
    PassManager passes(&context);
    // Tests verify after every pass, through heddle-opt. Here the end of each level does.
    passes.enableVerifier(false);
    reporter.explainOnly(passes, options.onlyKernel);
    add(passes);
    return succeeded(passes.run(*module)) && !(givesUp && givesUp());
  }

  bool passLevel(Level level) {
    if (failed(verify(*module))) {
      result.status = CompileResult::Status::InternalError;
      return false;
    }
    if (options.keepLevels || options.stopAfter == level) {
      llvm::raw_string_ostream os(result.levels[int(level)]);
      module->print(os, OpPrintingFlags().assumeVerified());
    }
    if (options.stopAfter == level)
      result.status = CompileResult::Status::Success;
    return options.stopAfter != level;
  }

  /// An exported kernel comes with its plan, which is not Triton's, and waits outside.
  bool importTriton() {
    Block plans;
    for (auto function : llvm::make_early_inc_range(module->getOps<plan::FuncOp>()))
      function->moveBefore(&plans, plans.end());
    bool imported = runPasses([&](OpPassManager &passes) {
      passes.addPass(instrument::createFoldScopes());
      passes.addPass(frontend::createImportGluon());
    });
    imported = imported && succeeded(frontend::importThreadCalls(*module)) &&
               runPasses([&](OpPassManager &passes) { addTritonPasses(passes, options); });
    module->getBody()->getOperations().splice(module->getBody()->end(), plans.getOperations());
    return imported && succeeded(verify(*module));
  }

  OwningOpRef<ModuleOp> importPallas(StringRef text) {
    OwningOpRef<ModuleOp> kernel = readModule(text, "<pallas>", context);
    if (!kernel)
      return {};
    (*kernel)->setAttr(tile::targetAttr, (*module)->getAttr(tile::targetAttr));
    PassManager passes(&context);
    addTritonPasses(passes, options);
    return succeeded(passes.run(*kernel)) ? std::move(kernel) : nullptr;
  }

  bool lowerTensors() {
    auto toTiles = [&](StringRef text) { return importPallas(text); };
    return succeeded(frontend::readPallasKernels(*module, toTiles)) &&
           runPasses([&](OpPassManager &passes) {
             passes.addPass(frontend::createImportTensors({options.entry}));
             addTensorPasses(passes, options, &result.choices);
           });
  }

  bool hasKernels() {
    auto functions = module->getOps<func::FuncOp>();
    return has<plan::FuncOp>() ||
           refuse(functions.empty() ? start : (*functions.begin()).getLoc(),
                  "no kernel found: expected a public tt.func, a tile kernel, a gpu.func or a "
                  "function on tensors");
  }

  void leaveAtTiles() {
    if (has<gpu::GPUModuleOp>() || options.stopAfter == Level::Thread ||
        options.stopAfter == Level::LLVM) {
      refuse(start,
             chip->name +
                 " has no threads, and so neither a thread level nor LLVM IR; "
                 "it takes Triton kernels and tensor programs, and emits tile, asm and object");
      return;
    }
    result.code.target = chip->name;
    if (hasKernels() && runPasses([&](auto &pm) { tiles->addTilePasses(pm); }) &&
        passLevel(Level::Tile) && succeeded(tiles->emit(*module, result.levels.back())))
      result.status = CompileResult::Status::Success;
  }

  bool lowerTiles() {
    auto functions = module->getOps<func::FuncOp>();
    auto allHave = [&](StringRef name) {
      return llvm::all_of(functions, [&](func::FuncOp f) { return f->hasAttr(name); });
    };
    if (!hasKernels())
      return false;
    if (!allHave(tile::sharedBytesAttr) && !runPasses([&](auto &pm) {
          addTilePasses(pm, options, (*module)->hasAttr(tile::asWrittenAttr));
        }))
      return false;
    if (options.probes == Probes::Layouts)
      layouts = instrument::describeTiles(*module, backend::symbolOf);
    if (options.probes >= Probes::Scopes && !runPasses([&](OpPassManager &pm) {
          pm.addNestedPass<func::FuncOp>(
              instrument::createPlaceMarks({options.probes == Probes::Loops}));
        }))
      return false;
    return passLevel(Level::Tile) &&
           runPasses([&](auto &pm) { pm.addPass(threads->createLowerTiles()); });
  }

  bool enterThreadLevel() {
    if (options.stopAfter == Level::Tile)
      return refuse(start, "a gpu.func is already below the tile level");
    if (!llvm::hasSingleElement(module->getOps<gpu::GPUModuleOp>()))
      return refuse(start, "a file may hold only one gpu.module");
    // Host code is the runtime's business.
    for (Operation &op : llvm::make_early_inc_range(module->getOps()))
      if (!isa<gpu::GPUModuleOp, plan::FuncOp>(op))
        op.erase();
    return runPasses([&](OpPassManager &pm) {
      pm.addNestedPass<gpu::GPUModuleOp>(threads->createDistributeContractions(options.allowTf32));
      addThreadPasses(pm);
    });
  }

  /// Turns the host functions into a bundle's, and leaves the kernels alone in the module.
  bool takePlans() {
    result.code.target = tile::chipOf(*module).architecture();
    if (!result.kernels.empty())
      result.code.images.emplace_back();
    auto place = [&](Location location) { return reporter.place(location); };
    if (failed(plan::writeSteps(*module, {result.kernels, backend::symbolOf, place}, result.code)))
      return false;
    for (auto function : llvm::make_early_inc_range(module->getOps<plan::FuncOp>()))
      function.erase();
    return true;
  }

  bool isForThisVendor(gpu::GPUModuleOp kernels) {
    WalkResult result = kernels.walk([&](Operation *op) -> WalkResult {
      StringRef dialect = op->getName().getDialectNamespace();
      if (isVendorDialect(dialect) && !llvm::is_contained(threads->dialects(), dialect))
        return op->emitOpError("is another vendor's, and cannot be compiled for ") << chip->name;
      return success();
    });
    return !result.wasInterrupted();
  }

  void lowerThreads(bool fromTriton) {
    gpu::GPUModuleOp kernels = *module->getOps<gpu::GPUModuleOp>().begin();
    bool fromTiles = true;
    for (auto function : kernels.getOps<gpu::GPUFuncOp>()) {
      fromTiles &= function->hasAttr(tile::sharedBytesAttr);
      if (function.isKernel())
        result.kernels.push_back(takeSignature(function));
    }
    if (!has<plan::FuncOp>()) {
      refuse(kernels.getLoc(), "no gpu.func is marked as a kernel");
      return;
    }
    if (!takePlans() || !isForThisVendor(kernels))
      return;
    kernels.walk([](Operation *op) { op->setLoc(withLines(op->getLoc())); });
    if (!runPasses([&](auto &pm) { addThreadToLLVMPasses(pm, *threads, *chip, fromTiles); }))
      return;
    auto accepts = [&](gpu::GPUModuleOp functions) { return isForThisVendor(functions); };
    if (failed(linkThreadFunctions(kernels, accepts, [&](OpPassManager &passes) {
          addThreadPasses(passes);
          addThreadToLLVMPasses(passes, *threads, *chip, /*fromTiles=*/false);
        })))
      return;

    auto textOf = [&](Level level) {
      bool wanted = options.stopAfter == level || (options.keepLevels && options.stopAfter > level);
      return wanted ? &result.levels[int(level)] : nullptr;
    };
    std::string *llvmIr = textOf(Level::LLVM), *last = textOf(Level::Assembly);
    CodeOptions code{
        options.libraries, options.flushSubnormals, fromTriton && options.flushInLibrary,
        fromTiles,         options.maxRegisters,    options.wavesPerEu};
    if (failed(threads->emit(kernels, *chip, code, llvmIr, last)))
      return;
    result.status = CompileResult::Status::Success;
    for (StringRef line : llvm::split(layouts, '\n'))
      if (last && !line.empty())
        *last += (threads->commentMark() + " " + line + "\n").str();
  }

  const CompileOptions &options;
  /// One of these is null.
  const ThreadBackend *threads;
  const TileBackend *tiles;
  CompileResult &result;
  bool (*givesUp)();
  MLIRContext &context;
  Reporter reporter;
  Location start;
  const Chip *chip = nullptr;
  OwningOpRef<ModuleOp> module;
  std::string layouts;
};

} // namespace

CompileResult compile(std::string_view source, std::string_view fileName,
                      const CompileOptions &options, const Backend &backend, bool (*givesUp)()) {
  CompileResult result;
  BorrowedContext context(source, options.target);
  Compilation(*context, fileName, options, backend, result, givesUp).run(source, fileName);
  if (result.status == CompileResult::Status::Success)
    context.giveBack();
  return result;
}

} // namespace heddle
