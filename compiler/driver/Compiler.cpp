#include "compiler/driver/Compiler.h"

#include "compiler/backend/Backend.h"
#include "compiler/backend/Symbol.h"
#include "compiler/driver/Contexts.h"
#include "compiler/driver/Kernels.h"
#include "compiler/driver/Pipelines.h"
#include "compiler/driver/Reporter.h"
#include "compiler/frontend/Passes.h"
#include "compiler/frontend/Reader.h"
#include "compiler/frontend/functions/ThreadFunctions.h"
#include "compiler/frontend/triton/Triton.h"
#include "compiler/instrument/Passes.h"
#include "compiler/plan/ir/Plan.h"
#include "compiler/tile/ir/Channel.h"

#include "mlir/IR/Verifier.h"

using heddle::runtime::Status;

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

void addGluonPasses(OpPassManager &passes) {
  passes.addPass(instrument::createFoldScopes());
  passes.addPass(frontend::createImportGluon());
}

/// One program on its way down the levels. Each step returns whether to go on.
class Compilation {
public:
  Compilation(MLIRContext &context, StringRef fileName, const CompileOptions &options,
              const Backend &backend, CompileResult &result, bool (*givesUp)())
      : options(options), threads(dynamic_cast<const ThreadBackend *>(&backend)),
        tiles(dynamic_cast<const TileBackend *>(&backend)), result(result), givesUp(givesUp),
        context(context), reporter(context, fileName, options, result),
        start(FileLineColLoc::get(&context, fileName, 1, 1)) {}

  void run(StringRef source, StringRef fileName) {
    result.status = Status::Refused;
    module = read(source, fileName);
    if (!module || !applyOptions())
      return;
    bool fromTriton = has<tt::FuncOp>();
    if (fromTriton && !importTriton())
      return;
    if (!fromTriton && !has<gpu::GPUModuleOp>() && frontend::isTensorProgram(*module) &&
        !lowerTensors())
      return;
    if (frontend::isLoopProgram(*module) &&
        !runPasses([&](auto &pm) { addLoopPasses(pm, options); }))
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

  OwningOpRef<ModuleOp> read(StringRef source, StringRef fileName) {
    TimingScope timed = reporter.time("Reading");
    return readModule(source, fileName, context);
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
    reporter.filterRemarks(passes);
    add(passes);
    return succeeded(reporter.run(passes, *module)) && !(givesUp && givesUp());
  }

  /// For IR that passes the end of no level, and so is verified after each pass.
  bool runVerified(ModuleOp part, function_ref<void(OpPassManager &)> add) {
    PassManager passes(&context);
    add(passes);
    return succeeded(reporter.run(passes, part));
  }

  /// Keeps the plans out of the module during a step in which their kernels are no `func.func`s.
  bool withoutPlans(function_ref<bool()> step) {
    Block plans;
    for (auto function : llvm::make_early_inc_range(module->getOps<plan::FuncOp>()))
      function->moveBefore(&plans, plans.end());
    bool goesOn = step();
    module->getBody()->getOperations().splice(module->getBody()->end(), plans.getOperations());
    return goesOn;
  }

  bool passLevel(Level level) {
    if (failed(verify(*module))) {
      result.status = Status::Internal;
      return false;
    }
    if (options.keepLevels || options.stopAfter == level) {
      llvm::raw_string_ostream os(result.levels[int(level)]);
      module->print(os, OpPrintingFlags().assumeVerified());
    }
    if (options.stopAfter == level)
      result.status = Status::Ok;
    return options.stopAfter != level;
  }

  /// An exported kernel comes with a plan.
  bool importTriton() {
    auto convert = [&] {
      return runPasses(addGluonPasses) && succeeded(frontend::importThreadCalls(*module)) &&
             runPasses([&](auto &pm) { addTritonPasses(pm, options); });
    };
    return withoutPlans(convert) && succeeded(verify(*module));
  }

  OwningOpRef<ModuleOp> importPallas(StringRef text) {
    OwningOpRef<ModuleOp> kernel = read(text, "<pallas>");
    if (!kernel)
      return {};
    (*kernel)->setAttr(tile::targetAttr, (*module)->getAttr(tile::targetAttr));
    bool imported = runVerified(*kernel, [&](auto &pm) { addTritonPasses(pm, options); });
    return imported ? std::move(kernel) : nullptr;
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
    auto convert = [&] {
      return runVerified(*module, [&](auto &pm) { tiles->addConversions(pm); });
    };
    if (hasKernels() && runPasses([&](auto &pm) { tiles->addTilePasses(pm); }) &&
        passLevel(Level::Tile) && withoutPlans(convert) &&
        succeeded(tiles->emit(*module, result.levels.back())))
      result.status = Status::Ok;
  }

  bool lowerTiles() {
    auto isAllocated = [](func::FuncOp kernel) { return kernel->hasAttr(tile::sharedBytesAttr); };
    if (!hasKernels())
      return false;
    if (!llvm::all_of(module->getOps<func::FuncOp>(), isAllocated) && !runPasses([&](auto &pm) {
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
    // The plans take the place of the file's host code.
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
    auto lower = [&](gpu::GPUModuleOp functions) {
      return isForThisVendor(functions) &&
             runVerified(functions->getParentOfType<ModuleOp>(), [&](auto &pm) {
               addThreadPasses(pm);
               addThreadToLLVMPasses(pm, *threads, *chip, /*fromTiles=*/false);
             });
    };
    if (failed(linkThreadFunctions(kernels, lower)))
      return;

    auto textOf = [&](Level level) {
      bool wanted = options.stopAfter == level || (options.keepLevels && options.stopAfter > level);
      return wanted ? &result.levels[int(level)] : nullptr;
    };
    std::string *llvmIr = textOf(Level::LLVM), *last = textOf(Level::Assembly);
    CodeOptions code{
        options.libraries, options.flushSubnormals, fromTriton && options.flushInLibrary,
        fromTiles,         options.maxRegisters,    options.wavesPerEu};
    TimingScope timed = reporter.time("LLVM");
    if (failed(threads->emit(kernels, *chip, code, llvmIr, last)))
      return;
    result.status = Status::Ok;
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
  if (result.status == Status::Ok)
    context.giveBack();
  return result;
}

std::set<std::string> passNames(std::string_view target, const Backend &backend) {
  OpPassManager all;
  addGluonPasses(all);
  addTritonPasses(all, {});
  all.addPass(frontend::createImportTensors());
  addTensorPasses(all, {});
  addLoopPasses(all, {});
  if (const auto *tiles = dynamic_cast<const TileBackend *>(&backend)) {
    tiles->addTilePasses(all);
    tiles->addConversions(all);
  } else {
    const auto &threads = dynamic_cast<const ThreadBackend &>(backend);
    all.addPass(instrument::createPlaceMarks());
    all.addPass(threads.createLowerTiles());
    all.addPass(threads.createDistributeContractions(/*allowTf32=*/false));
    addThreadPasses(all);
    for (bool either : {false, true}) {
      addTilePasses(all, {.deferFallbacks = true}, /*asWritten=*/either);
      addThreadToLLVMPasses(all, threads, *findChip(target), /*fromTiles=*/either);
    }
  }

  // Nested passes can be listed only as text, where each has a line: `name{options},`.
  std::string text;
  llvm::raw_string_ostream stream(text);
  all.printAsTextualPipeline(stream, /*pretty=*/true);
  std::set<std::string> names;
  for (StringRef line : llvm::split(text, '\n'))
    if (StringRef name = line.substr(0, line.find_first_of("{,)")).trim();
        !name.empty() && !name.ends_with("("))
      names.insert(name.str());
  return names;
}

} // namespace heddle
