// Each nest of `scf.parallel` loops becomes a launch, whose threads share its iterations.
//
// If the outer loop holds parallel loops and writes nothing outside them, a thread block takes each
// of its iterations and the threads share the inner loops. Otherwise a thread takes each iteration.
// Whatever lies deeper runs in order.
#include "compiler/frontend/Passes.h"
#include "compiler/plan/ir/Plan.h"
#include "compiler/tile/ir/Queries.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Transforms/RegionUtils.h"

namespace heddle::frontend {
#define GEN_PASS_DEF_LAUNCHLOOPS
#include "compiler/frontend/Passes.h.inc"

namespace {

constexpr int32_t threadsPerNest = 128;

Value number(ImplicitLocOpBuilder &b, int64_t value) {
  return arith::ConstantIndexOp::create(b, value);
}

/// The iterations of each dimension, and then their product.
SmallVector<Value> countIterations(ImplicitLocOpBuilder &b, scf::ParallelOp loop,
                                   function_ref<Value(Value)> valueOf) {
  SmallVector<Value> iterations;
  Value total = number(b, 1);
  for (auto [low, high, step] :
       llvm::zip(loop.getLowerBound(), loop.getUpperBound(), loop.getStep())) {
    Value first = valueOf(low), span = b.createOrFold<arith::SubIOp>(valueOf(high), first);
    span = b.createOrFold<arith::MaxSIOp>(span, number(b, 0));
    iterations.push_back(b.createOrFold<arith::CeilDivSIOp>(span, valueOf(step)));
    total = b.createOrFold<arith::MulIOp>(total, iterations.back());
  }
  iterations.push_back(total);
  return iterations;
}

bool isShareable(Operation &op) { return isa<scf::ParallelOp>(op) && !op.getNumResults(); }

bool takesBlocks(scf::ParallelOp nest) {
  auto body = nest.getBody()->without_terminator();
  return llvm::any_of(body, isShareable) && llvm::all_of(body, [](Operation &op) {
           return isShareable(op) || isMemoryEffectFree(&op) || isa<memref::LoadOp>(op);
         });
}

/// Neighbouring workers take neighbouring iterations of the last dimension.
void share(scf::ParallelOp loop, Value worker, Value workers) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  SmallVector<Value> iterations = countIterations(b, loop, [](Value value) { return value; });
  auto strided = scf::ForOp::create(b, worker, iterations.pop_back_val(), workers);
  b.setInsertionPointToStart(strided.getBody());
  SmallVector<Value> indices(iterations.size());
  Value rest = strided.getInductionVar();
  for (size_t dim = iterations.size(); dim-- > 0;) {
    Value iteration = dim ? arith::RemUIOp::create(b, rest, iterations[dim]) : rest;
    rest = arith::DivUIOp::create(b, rest, iterations[dim]);
    indices[dim] = arith::AddIOp::create(
        b, arith::MulIOp::create(b, iteration, loop.getStep()[dim]), loop.getLowerBound()[dim]);
  }
  IRRewriter rewriter(b);
  rewriter.eraseOp(loop.getBody()->getTerminator());
  rewriter.inlineBlockBefore(loop.getBody(), strided.getBody()->getTerminator(), indices);
  rewriter.eraseOp(loop);
}

/// The thread blocks that a nest can use. `valueOf` gives each bound at the builder's place.
Value countBlocks(ImplicitLocOpBuilder &b, scf::ParallelOp nest,
                  function_ref<Value(Value)> valueOf) {
  Value iterations = countIterations(b, nest, valueOf).back();
  if (!takesBlocks(nest))
    iterations = b.createOrFold<arith::CeilDivSIOp>(iterations, number(b, threadsPerNest));
  return b.createOrFold<arith::MinSIOp>(iterations, number(b, INT32_MAX));
}

/// Replaces a nest within a kernel. A grid of any size then runs every iteration once.
void mapToGrid(scf::ParallelOp nest) {
  ImplicitLocOpBuilder b(nest.getLoc(), nest);
  Value thread = gpu::ThreadIdOp::create(b, gpu::Dimension::x), threads = number(b, threadsPerNest);
  Value block = gpu::BlockIdOp::create(b, gpu::Dimension::x);
  Value blocks = gpu::GridDimOp::create(b, gpu::Dimension::x);
  if (!takesBlocks(nest)) {
    Value first = arith::AddIOp::create(b, arith::MulIOp::create(b, block, threads), thread);
    return share(nest, first, arith::MulIOp::create(b, blocks, threads));
  }
  // Every thread repeats the loads between the inner loops, which those loops may overwrite.
  bool busy = false, writing = false;
  for (Operation &op : llvm::make_early_inc_range(nest.getBody()->without_terminator())) {
    if (isMemoryEffectFree(&op))
      continue;
    b.setInsertionPoint(&op);
    if (isShareable(op) ? busy : writing)
      gpu::BarrierOp::create(b);
    busy = true;
    if ((writing = isShareable(op)))
      share(cast<scf::ParallelOp>(op), thread, threads);
  }
  share(nest, block, blocks);
}

/// An op without effects, which each kernel repeats for itself.
bool isRepeated(Operation *op) { return op && isMemoryEffectFree(op); }

bool holdsNest(Operation *op) { return tile::containsOp<scf::ParallelOp>(op); }

/// Writes the host's side of a function, and a kernel for each nest and each stretch between.
class Launcher {
public:
  Launcher(func::FuncOp source, gpu::GPUModuleOp kernels)
      : source(source), kernels(kernels), b(source.getLoc(), source) {}

  LogicalResult run() {
    auto entry = plan::FuncOp::create(b, source.getName(), source.getArgumentTypes(), TypeRange());
    b.setInsertionPointToStart(entry.getBody());
    for (auto [argument, given] :
         llvm::zip(source.getArguments(), entry.getBody()->getArguments())) {
      given.setLoc(argument.getLoc());
      b.setLoc(argument.getLoc());
      if (argument.getType().isIntOrIndexOrFloat())
        passed[argument] = {given};
      else if (isPlain(argument))
        takeArray(argument, given);
    }
    if (ok)
      write(source.front());
    return success(ok);
  }

private:
  bool isPlain(Value array) {
    auto type = dyn_cast<MemRefType>(array.getType());
    if (type && type.getLayout().isIdentity() && !type.getMemorySpace() &&
        type.getElementType().isIntOrIndexOrFloat())
      return true;
    emitError(array.getLoc(), "the host can pass only scalars and row-major arrays of them, not ")
        << array.getType();
    return ok = false;
  }

  Value wide(Value value) {
    return value.getType().isIndex() ? b.createOrFold<arith::IndexCastOp>(b.getI64Type(), value)
                                     : value;
  }

  void takeArray(BlockArgument argument, Value given) {
    SmallVector<Value> &operands = passed[argument] = {plan::AddressOp::create(b, given)};
    for (auto [dim, extent] : llvm::enumerate(cast<MemRefType>(given.getType()).getShape()))
      if (ShapedType::isDynamic(extent))
        operands.push_back(plan::ExtentOp::create(b, given, plan::constant(b, int64_t(dim))));
  }

  Value allocate(Value array, MemRefType type, ValueRange sizes) {
    int64_t bytes = type.getElementType().isIndex() ? 8 : (type.getElementTypeBitWidth() + 7) / 8;
    for (int64_t extent : type.getShape())
      bytes *= ShapedType::isDynamic(extent) ? 1 : extent;
    SmallVector<Value> operands{nullptr};
    Value total = plan::constant(b, bytes);
    for (Value size : sizes)
      total = arith::MulIOp::create(b, total, operands.emplace_back(wide(onHost(size))));
    operands[0] = plan::AllocateOp::create(b, total);
    return (passed[array] = operands)[0];
  }

  /// Computes an integer on the host, which reads it from the device if a kernel made it.
  Value onHost(Value value) {
    Operation *op = value.getDefiningOp();
    if (auto found = passed.find(value); found != passed.end())
      return op ? plan::ReadOp::create(b, value.getType(), found->second[0]) : found->second[0];
    if (auto dim = dyn_cast_or_null<memref::DimOp>(op);
        dim && dim.getConstantIndex() && passed.contains(dim.getSource())) {
      auto type = cast<MemRefType>(dim.getSource().getType());
      Value size = passed[dim.getSource()][1 + type.getDynamicDimIndex(*dim.getConstantIndex())];
      return arith::IndexCastOp::create(b, b.getIndexType(), size);
    }
    auto isInteger = [](Type type) { return type.isIntOrIndex(); };
    if (!op || !isa<arith::ArithDialect>(op->getDialect()) ||
        !llvm::all_of(op->getOperandTypes(), isInteger)) {
      emitError(value.getLoc(), "the host needs this value, but it does only integer arithmetic");
      ok = false;
      return arith::ConstantOp::create(b, b.getZeroAttr(value.getType()));
    }
    IRMapping operands;
    for (Value operand : op->getOperands())
      operands.map(operand, onHost(operand));
    return b.clone(*op, operands)->getResult(cast<OpResult>(value).getResultNumber());
  }

  void write(Block &block) {
    SmallVector<Operation *> stretch;
    SmallVector<Value> temporaries;
    for (Operation &op : block.without_terminator()) {
      if (isRepeated(&op) || isa<memref::DeallocOp>(op))
        continue;
      bool steers =
          isa<scf::ForOp, scf::IfOp, scf::ParallelOp>(op) && !op.getNumResults() && holdsNest(&op);
      if (!steers && !isa<memref::AllocOp, memref::AllocaOp, cf::AssertOp>(op)) {
        stretch.push_back(&op);
        continue;
      }
      launchInOrder(std::exchange(stretch, {}), temporaries);
      b.setLoc(op.getLoc());
      OpBuilder::InsertionGuard guard(b);
      if (auto nest = dyn_cast<scf::ParallelOp>(op)) {
        launch(&op, wide(countBlocks(b, nest, [&](Value bound) { return onHost(bound); })));
      } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
        Value low = onHost(loop.getLowerBound()), high = onHost(loop.getUpperBound());
        auto copy = scf::ForOp::create(b, low, high, onHost(loop.getStep()));
        copy.setUnsignedCmp(loop.getUnsignedCmp());
        passed[loop.getInductionVar()] = {copy.getInductionVar()};
        b.setInsertionPointToStart(copy.getBody());
        write(*loop.getBody());
      } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
        auto copy = scf::IfOp::create(b, onHost(branch.getCondition()), /*withElseRegion=*/true);
        for (auto [from, to] : llvm::zip(branch->getRegions(), copy->getRegions()))
          for (Block &arm : from) {
            b.setInsertionPointToStart(&to.front());
            write(arm);
          }
      } else if (auto check = dyn_cast<cf::AssertOp>(op)) {
        plan::RequireOp::create(b, onHost(check.getArg()), plan::Failure::Fault, check.getMsg(),
                                ValueRange());
      } else if (Value array = op.getResult(0); isPlain(array)) {
        temporaries.push_back(allocate(array, cast<MemRefType>(array.getType()), op.getOperands()));
      }
    }
    launchInOrder(stretch, temporaries);
    for (Value address : temporaries)
      plan::ReleaseOp::create(b, address);
  }

  /// One thread runs the ops, and leaves each result in memory for what follows.
  void launchInOrder(ArrayRef<Operation *> ops, SmallVector<Value> &temporaries) {
    if (ops.empty())
      return;
    b.setLoc(ops[0]->getLoc());
    for (Operation *op : ops) {
      if (holdsNest(op))
        op->emitWarning("this runs on one thread, since it yields values");
      for (Value result : op->getResults())
        if (result.getType().isIntOrIndexOrFloat()) {
          temporaries.push_back(allocate(result, MemRefType::get({}, result.getType()), {}));
        } else {
          op->emitError("outside a parallel loop, only a scalar can be the result of this op");
          ok = false;
        }
    }
    launch(ops, nullptr);
  }

  /// Makes a kernel of the ops: a nest if there are `blocks`, and else one thread's work.
  void launch(ArrayRef<Operation *> ops, Value blocks) {
    if (!ok)
      return;
    auto k = ImplicitLocOpBuilder::atBlockEnd(b.getLoc(), kernels.getBody());
    auto kernel = gpu::GPUFuncOp::create(k, (source.getName() + "_" + Twine(count++)).str(),
                                         k.getFunctionType({}, {}));
    kernel->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), k.getUnitAttr());
    kernel.setKnownBlockSize(ArrayRef{blocks ? threadsPerNest : 1, 1, 1});
    k.setInsertionPointToStart(&kernel.front());

    IRMapping mapping;
    SmallVector<Value> operands;
    auto parameter = [&](Value value, Type type) {
      operands.append(passed[value]);
      return kernel.front().addArgument(type, value.getLoc());
    };
    auto cell = [&](Value result) {
      return parameter(result, MemRefType::get({}, result.getType()));
    };
    std::function<Operation *(Operation *)> copy = [&](Operation *op) {
      SetVector<Value> used(op->operand_begin(), op->operand_end());
      getUsedValuesDefinedAbove(op->getRegions(), used);
      for (Value value : used)
        if (Operation *from = value.getDefiningOp(); mapping.contains(value))
          continue;
        else if (isRepeated(from))
          copy(from);
        else if (from && !isa<MemRefType>(value.getType()))
          mapping.map(value, memref::LoadOp::create(k, cell(value), ValueRange()).getResult());
        else
          mapping.map(value, parameter(value, value.getType()));
      return k.clone(*op, mapping);
    };
    Operation *last = nullptr;
    for (Operation *op : ops) {
      last = copy(op);
      for (Value result : op->getResults())
        memref::StoreOp::create(k, mapping.lookup(result), cell(result), ValueRange());
    }
    gpu::ReturnOp::create(k);
    kernel.setFunctionType(k.getFunctionType(kernel.front().getArgumentTypes(), {}));
    if (blocks)
      mapToGrid(cast<scf::ParallelOp>(last));
    Value one = plan::constant(b, 1);
    plan::LaunchOp::create(b, kernel.getName(), blocks ? blocks : one, one, one, operands);
  }

  func::FuncOp source;
  gpu::GPUModuleOp kernels;
  ImplicitLocOpBuilder b;
  /// What a launch passes for a value of the source: a scalar, an array's address and dynamic
  /// extents, or the address at which an earlier kernel has left it.
  DenseMap<Value, SmallVector<Value>> passed;
  int count = 0;
  bool ok = true;
};

struct LaunchLoops : impl::LaunchLoopsBase<LaunchLoops> {
  using LaunchLoopsBase::LaunchLoopsBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    func::FuncOp source = findEntry(module, entry);
    if (!source)
      return signalPassFailure();
    if (source.getNumResults() || !source.getBody().hasOneBlock()) {
      source.emitError("a function on memrefs must be one block, and return nothing");
      return signalPassFailure();
    }
    auto b = ImplicitLocOpBuilder::atBlockEnd(source.getLoc(), module.getBody());
    auto kernels = gpu::GPUModuleOp::create(b, (source.getName() + "_kernels").str());
    if (failed(Launcher(source, kernels).run()))
      return signalPassFailure();
    for (Operation &op : llvm::make_early_inc_range(*module.getBody()))
      if (auto function = dyn_cast<func::FuncOp>(op); function && function.isPublic())
        op.erase();
      else if (isa<func::FuncOp, memref::GlobalOp>(op))
        op.moveBefore(kernels.getBody(), kernels.getBody()->begin());
  }
};

} // namespace
} // namespace heddle::frontend
