#include "compiler/thread/Lowering.h"

#include "compiler/tile/ir/Channel.h"

#include "mlir/IR/Iterators.h"

namespace heddle::thread {

using namespace tile;

static size_t countElements(Type type) {
  return isa<RankedTensorType>(type) ? layoutOf(type).numRegisters() : 1;
}

/// 16-bit elements cross control flow in pairs. That halves their registers, and leaves those of a
/// running product alone.
static bool travelsInPairs(Type type) { return countElements(type) > 1 && elementBytes(type) == 2; }

static size_t countRegisters(Type type) {
  return countElements(type) / (travelsInPairs(type) ? 2 : 1);
}

static SmallVector<Type> flattenTypes(TypeRange types) {
  SmallVector<Type> flat;
  for (Type type : types)
    flat.append(countRegisters(type), travelsInPairs(type) ? IntegerType::get(type.getContext(), 32)
                                                           : registerType(type));
  return flat;
}

static Location plainLocation(Location location) {
  FileLineColLoc line = sourceLine(location);
  return line ? Location(line) : location;
}

Lowering::Lowering(func::FuncOp source, gpu::GPUFuncOp target, const Emitter &emitter)
    : b(target), emitter(emitter), chip(chipOf(source)), alignment(source), source(source),
      team{numWarpsOf(source), 1} {}

Value Lowering::element(Value tile, Bits element) const {
  return tile ? (*this)[tile][layoutOf(tile).registerOf(element)] : Value();
}

void Lowering::define(Value tile, function_ref<Value(Bits)> element) {
  define(tile, llvm::map_to_vector<4>(span(layoutOf(tile).bases(Layout::Register)), element));
}

Registers Lowering::flatten(ValueRange values) {
  Registers flat;
  for (Value value : values)
    flat.append(travelsInPairs(value.getType()) ? b.pack((*this)[value]) : (*this)[value]);
  return flat;
}

void Lowering::defineAll(ValueRange values, ValueRange flat) {
  for (Value value : values) {
    size_t count = countRegisters(value.getType());
    Registers own(flat.take_front(count));
    define(value,
           travelsInPairs(value.getType()) ? b.unpack(own, registerType(value.getType())) : own);
    flat = flat.drop_front(count);
  }
}

InFlightDiagnostic Lowering::refuse(Operation *op) {
  InFlightDiagnostic error = op->emitOpError();
  if (std::exchange(refused, true))
    error.abandon();
  return error;
}

Value Lowering::shuffle(Shuffle kind, Value value, Value lane) {
  Value word = b.pack(value)[0];
  Type type = word.getType();
  Registers parts = type.isInteger(64) ? b.unpack(word, b.getI32Type())
                                       : Registers{b.resize(word, b.getI32Type())};
  for (Value &part : parts)
    part = emitter.shuffle(b, kind, part, lane);
  word = type.isInteger(64) ? b.bitcast(b.toVector(parts), type) : b.resize(parts[0], type);
  return b.unpack(word, value.getType())[0];
}

Value Lowering::warpUniformThreadId() {
  if (!uniformThread) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfterValue(b.threadId());
    uniformThread = emitter.shuffle(b, Shuffle::Index, b.threadId(), b.i32(0));
  }
  return uniformThread;
}

void Lowering::barrier() {
  if (role == Everyone)
    emitter.barrier(b);
  else if (team.warps == 1)
    emitter.synchronizeWarp(b);
  else
    as<RoleEmitter>().namedBarrier(b, b.i32(team.barrier), team.warps * chip.warpSize,
                                   /*waits=*/true);
}

void Lowering::asTeam(Value threadId, int warps, int barrier, function_ref<void()> body) {
  Value outerId = b.threadId(), outerUniform = std::exchange(uniformThread, nullptr);
  Members outer = std::exchange(team, {warps, barrier});
  b.setThreadId(threadId);
  body();
  b.setThreadId(outerId);
  uniformThread = outerUniform;
  team = outer;
}

void Lowering::asLeader(function_ref<void()> body) {
  if (role == Alone)
    return body();
  if (!chip.tma)
    return b.when(b.compare(arith::CmpIPredicate::eq, b.threadId(), 0), body);
  // The assembler wraps each TMA copy in a loop, unless an election shows that one lane runs it.
  b.when(b.compare(arith::CmpIPredicate::eq, warpUniformThreadId(), 0),
         [&] { b.when(as<RoleEmitter>().electLane(b), body); });
}

const TensorMemoryEmitter &Lowering::tensorMemory() const {
  if (!emitter.tensorMemory())
    throw Missing{"tensor memory"};
  return *emitter.tensorMemory();
}

void Lowering::lowerOps(Block &block) {
  Location outer = b.getLoc();
  for (Operation &op : block)
    if (!refused && !op.hasTrait<OpTrait::IsTerminator>()) {
      b.setLoc(plainLocation(op.getLoc()));
      try {
        lower(&op);
      } catch (const Missing &missing) {
        refuse(&op) << "needs " << missing.what << ", which " << chip.name << " does not have";
      }
    }
  b.setLoc(outer);
}

Registers Lowering::lowerBlock(Block &block, ValueRange arguments) {
  defineAll(block.getArguments(), arguments);
  lowerOps(block);
  return refused ? Registers(arguments.take_front(block.getTerminator()->getNumOperands()))
                 : flatten(block.getTerminator()->getOperands());
}

/// The same op, with each tile that it takes, carries or yields spelled out as registers.
void Lowering::lowerControlFlow(Operation *op) {
  OperationState state(b.getLoc(), op->getName(), flatten(op->getOperands()),
                       flattenTypes(op->getResultTypes()), op->getAttrDictionary().getValue());
  state.attributes.erase(numStagesAttr);
  for (Region &region : op->getRegions()) {
    Region *lowered = state.addRegion();
    if (region.empty())
      continue;
    OpBuilder::InsertionGuard guard(b);
    SmallVector<Type> types = flattenTypes(region.getArgumentTypes());
    Block *block =
        b.createBlock(lowered, {}, types, SmallVector<Location>(types.size(), b.getLoc()));
    Registers yielded = lowerBlock(region.front(), block->getArguments());
    b.create(b.getLoc(), region.front().getTerminator()->getName().getIdentifier(), yielded);
  }
  defineAll(op->getResults(), b.create(state)->getResults());
}

void Lowering::lower(Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case<scf::ForOp, scf::WhileOp, scf::IfOp, scf::IndexSwitchOp>(
          [&](auto) { lowerControlFlow(op); })
      .Case([&](ConvertLayoutOp convert) { lowerConversion(*this, convert); })
      .Case([&](ReduceOp reduce) { lowerReduce(*this, reduce); })
      .Case([&](ScanOp scan) { lowerScan(*this, scan); })
      .Case([&](DotOp dot) { lowerDot(*this, dot); })
      .Case([&](PrintOp print) { lowerPrint(*this, print); })
      .Case([&](DotWaitOp wait) { lowerDotWait(*this, wait); })
      .Default([&](Operation *) {
        if (!lowerValueOp(*this, op) && !lowerGlobalAccess(*this, op) && !lowerCopyOp(*this, op) &&
            !lowerTensorMemoryOp(*this, op) && !lowerSharedAccess(*this, op) &&
            !lowerExplicitOp(*this, op) && !lowerChannelOp(*this, op) &&
            !lowerElementwise(*this, op))
          refuse(op) << "is not supported in a tile kernel";
      });
}

/// What the tile passes guarantee, for a kernel that did not come through them.
static LogicalResult checkLayouts(func::FuncOp function) {
  ThreadBits threads{};
  auto fits = [&](Type type) {
    auto tile = dyn_cast<RankedTensorType>(type);
    return !tile || (isTile(tile) && tile.getEncoding() &&
                     layoutOf(tile).bases(Layout::Lane).size() == threads.lanes &&
                     layoutOf(tile).bases(Layout::Warp).size() == threads.warps);
  };
  WalkResult result = function.walk([&](Operation *op) -> WalkResult {
    threads = threadBitsOf(op);
    if (llvm::all_of(op->getResultTypes(), fits) && llvm::all_of(op->getOperandTypes(), fits))
      return success();
    return op->emitOpError("needs a layout for ") << numWarpsOf(op) << " warps";
  });
  return failure(result.wasInterrupted());
}

static LogicalResult lowerKernel(func::FuncOp source, gpu::GPUModuleOp module,
                                 const Emitter &emitter) {
  if (!source->hasAttr(kernelAttr) || !source.getBody().hasOneBlock() || source.getNumResults())
    return source.emitError("a kernel must have one block and no results, and every function that "
                            "it calls must be inlined, which rules out recursion");
  for (BlockArgument argument : source.getArguments())
    if (!argument.getType().isIntOrFloat() && !isa<LLVM::LLVMPointerType>(argument.getType()))
      return emitError(argument.getLoc(), "a kernel cannot take ") << argument.getType();
  if (failed(checkLayouts(source)))
    return failure();

  auto b = ImplicitLocOpBuilder::atBlockEnd(plainLocation(source.getLoc()), module.getBody());
  auto target = gpu::GPUFuncOp::create(
      b, source.getName(), b.getFunctionType(flattenTypes(source.getArgumentTypes()), {}));
  target->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), b.getUnitAttr());
  ProducerOp producer = producerOf(source);
  int warps = numWarpsOf(source) +
              (producer ? warpsOf(producer) + groupWarps * hasIssuerGroup(producer) : 0);
  if (auto extra = source->getAttrOfType<IntegerAttr>(extraWarpsAttr))
    warps += int(extra.getInt());
  if (Attribute registers = source->getAttr(registersAttr))
    target->setAttr(registersAttr, registers);
  target.setKnownBlockSize(ArrayRef{warps * chipOf(source).warpSize, 1, 1});
  if (producer)
    target->setAttr(registersAttr, b.getI32IntegerAttr(shareRegisters(producer).launched));
  if (Attribute blocks = source->getAttr(clusterAttr))
    target->setAttr(clusterAttr, blocks);
  else if (!source.getOps<ClusterBarrierOp>().empty())
    target->setAttr(clusterAttr, b.getI32IntegerAttr(2));
  Attribute sharedBytes = source->getAttr(sharedBytesAttr);
  target->setAttr(sharedBytesAttr, sharedBytes ? sharedBytes : b.getI64IntegerAttr(0));
  SmallVector<int32_t> maps;
  for (auto [index, argument] : llvm::enumerate(source.getArguments())) {
    if (source.getArgAttr(index, "llvm.byval"))
      maps.push_back(int32_t(index));
    target.setArgAttrs(index, source.getArgAttrDict(index));
    target.getArgument(index).setLoc(argument.getLoc());
  }

  // Upstream's conversion to LLVM drops the parameters' own mark.
  if (!maps.empty())
    target->setAttr(mapsAttr, b.getDenseI32ArrayAttr(maps));

  Lowering lowering(source, target, emitter);
  lowering.lowerBlock(source.front(), target.getArguments());
  lowering.b.setInsertionPointToEnd(&target.front());
  gpu::ReturnOp::create(lowering.b);
  // A vector access reads only its first element's address and mask. Users go before their inputs.
  target.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isOpTriviallyDead(op))
      op->erase();
  });
  return failure(lowering.hasFailed());
}

LogicalResult lowerTiles(ModuleOp module, const Emitter &emitter) {
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  auto b = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  auto kernels = gpu::GPUModuleOp::create(b, "heddle.kernels");
  module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(), b.getUnitAttr());
  b.setInsertionPointToStart(kernels.getBody());
  LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI8Type(), 0), /*isConstant=*/false,
                         LLVM::Linkage::External, sharedSymbol, Attribute(), /*alignment=*/1024,
                         /*addrSpace=*/3);
  for (func::FuncOp function : functions) {
    if (failed(lowerKernel(function, kernels, emitter)))
      return failure();
    function.erase();
  }
  return success();
}

} // namespace heddle::thread
