#include "compiler/thread/Lowering.h"

#include "mlir/IR/Iterators.h"
#include "llvm/Support/SaveAndRestore.h"

namespace heddle::thread {

using namespace tile;

static size_t countElements(Type type) {
  return isa<RankedTensorType>(type) ? layoutOf(type).numRegisters() : 1;
}

/// 16-bit elements cross control flow in pairs. That halves their registers, and leaves those of a
/// running MMA alone.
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

Lowering::Lowering(func::FuncOp source, Emitter &emitter)
    : b(emitter.b), emitter(emitter), chip(emitter.chip), alignment(source), source(source),
      team{numWarpsOf(source), 1} {}

Value Lowering::element(Value tile, Bits element) const {
  return tile ? (*this)[tile][layoutOf(tile).registerOf(element)] : Value();
}

Registers Lowering::elements(Value tile, ArrayRef<Bits> steps, Bits first) const {
  return llvm::map_to_vector<4>(steps, [&](Bits step) { return element(tile, first | step); });
}

void Lowering::define(Value tile, function_ref<Value(Bits)> element) {
  define(tile, llvm::map_to_vector<4>(span(layoutOf(tile).bases(Layout::Register)), element));
}

void Lowering::defineEach(ValueRange values, ArrayRef<Registers> each) {
  for (auto [value, own] : llvm::zip_equal(values, each))
    define(value, own);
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

Value Lowering::shuffle(Shuffle kind, Value value, Value lane) {
  Value word = b.pack(value)[0];
  Type type = word.getType();
  Registers parts = type.isInteger(64) ? b.unpack(word, b.getI32Type()) : Registers{b.toI32(word)};
  for (Value &part : parts)
    part = emitter.shuffle(kind, part, lane);
  word = type.isInteger(64) ? b.bitcast(b.toVector(parts), type) : b.resize(parts[0], type);
  return b.unpack(word, value.getType())[0];
}

Value Lowering::warpUniformThreadId() {
  if (!uniformThread) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfterValue(b.threadId());
    uniformThread = emitter.shuffle(Shuffle::Index, b.threadId(), b.i32(0));
  }
  return uniformThread;
}

void Lowering::barrier() {
  if (role == Everyone)
    emitter.barrier();
  else if (team.warps == 1)
    emitter.synchronizeWarp();
  else
    as<RoleEmitter>().namedBarrier(b.i32(team.barrier), team.warps * chip.warpSize,
                                   /*waits=*/true);
}

void Lowering::asTeam(Value threadId, int warps, int barrier, function_ref<void()> body) {
  llvm::SaveAndRestore ownUniform(uniformThread, Value());
  llvm::SaveAndRestore ownTeam(team, {warps, barrier});
  Value outerId = b.threadId();
  b.setThreadId(threadId);
  body();
  b.setThreadId(outerId);
}

void Lowering::asLeader(function_ref<void()> body) {
  if (role == Alone)
    return body();
  if (!chip.tma)
    return b.when(b.equals(b.threadId(), 0), body);
  // The assembler wraps each TMA copy in a loop, unless an election shows that one lane runs it.
  b.when(b.equals(warpUniformThreadId(), 0), [&] { b.when(as<RoleEmitter>().electLane(), body); });
}

void Lowering::asFirstWarp(function_ref<void()> body) {
  b.when(b.compare(arith::CmpIPredicate::ult, warpUniformThreadId(), chip.warpSize), body);
}

void Lowering::lowerOps(Block &block) {
  Location outer = b.getLoc();
  for (Operation &op : block)
    if (!refused && !op.hasTrait<OpTrait::IsTerminator>()) {
      b.setLoc(plainLocation(op.getLoc()));
      lower(&op);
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
  if (isa<scf::ForOp, scf::WhileOp, scf::IfOp, scf::IndexSwitchOp>(op))
    return lowerControlFlow(op);
  // Some ops are in two families, and the earlier one takes its special cases.
  for (auto family : {lowerValueOp, lowerGlobalAccess, lowerCopyOp, lowerTensorMemoryOp,
                      lowerSharedAccess, lowerExplicitOp, lowerRoleOp, lowerChannelOp})
    if (family(*this, op))
      return;
  if (!dispatch(op, lowerConversion, lowerReduce, lowerScan, lowerDot, lowerDotWait, lowerPrint))
    lowerElementwise(*this, op);
}

/// What an op needs and the chip lacks, if anything. The passes ask the chip first, but a user's
/// own ops may not have.
static StringRef missingFeature(Operation *op, Emitter &emitter) {
  auto party = op->getAttrOfType<PartyAttr>("party");
  if (!emitter.chip.tensorColumns &&
      (reachesTensorMemory(op) || (party && party.getValue() == Party::Issuer)))
    return "tensor memory";
  auto unless = [](bool exists, StringRef feature) { return exists ? "" : feature; };
  if (isa<CancelOp, CancelledOp>(op))
    return unless(emitter.chip.stealsWork, "cluster launch control");
  if (party || isa<OpenChannelOp, InitMbarrierOp, InvalidateMbarrierOp, ArriveOp,
                   ArriveAfterCopiesOp, AwaitOp>(op))
    return unless(dynamic_cast<MbarrierEmitter *>(&emitter), "mbarriers");
  if (isa<TmaLoadOp, TmaStoreOp, TmaWaitOp, WriteMapOp, AsyncFenceOp>(op))
    return unless(dynamic_cast<TmaEmitter *>(&emitter), "TMA");
  if (isa<ClusterBarrierOp, ClusterLoadOp, InBlockOp>(op))
    return unless(dynamic_cast<ClusterEmitter *>(&emitter), "clusters");
  if (isa<ProducerOp, WorkersOp, TakeTurnOp, PassTurnOp>(op))
    return unless(dynamic_cast<RoleEmitter *>(&emitter), "specialised warps");
  if (isa<DotWaitOp, AwaitDotsOp>(op))
    return unless(dynamic_cast<WarpgroupMmaEmitter *>(&emitter), "warpgroup MMAs");
  return isa<PriorityOp>(op) ? unless(dynamic_cast<PriorityEmitter *>(&emitter), "priorities") : "";
}

/// What the tile passes guarantee, for a kernel that did not come through them.
static LogicalResult checkOps(func::FuncOp function, Emitter &emitter) {
  ThreadBits threads{};
  auto fits = [&](Type type) {
    auto tile = dyn_cast<RankedTensorType>(type);
    return !tile || (isTile(tile) && tile.getEncoding() &&
                     layoutOf(tile).bases(Layout::Lane).size() == threads.lanes &&
                     layoutOf(tile).bases(Layout::Warp).size() == threads.warps);
  };
  WalkResult result = function.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    threads = threadBitsOf(op);
    if (!llvm::all_of(op->getResultTypes(), fits) || !llvm::all_of(op->getOperandTypes(), fits))
      return op->emitOpError("needs a layout for ") << numWarpsOf(op) << " warps";
    if (StringRef missing = missingFeature(op, emitter); !missing.empty())
      return op->emitOpError("needs ")
             << missing << ", which " << emitter.chip.name << " does not have";
    return success();
  });
  return failure(result.wasInterrupted());
}

static LogicalResult lowerKernel(func::FuncOp source, gpu::GPUModuleOp module,
                                 MakeEmitter makeEmitter) {
  if (!source->hasAttr(kernelAttr) || !source.getBody().hasOneBlock() || source.getNumResults())
    return source.emitError("a kernel must have one block and no results, and every function that "
                            "it calls must be inlined, which rules out recursion");
  for (BlockArgument argument : source.getArguments())
    if (!argument.getType().isIntOrFloat() && !isa<LLVM::LLVMPointerType>(argument.getType()))
      return emitError(argument.getLoc(), "a kernel cannot take ") << argument.getType();

  auto b = ImplicitLocOpBuilder::atBlockEnd(plainLocation(source.getLoc()), module.getBody());
  auto target = gpu::GPUFuncOp::create(
      b, source.getName(), b.getFunctionType(flattenTypes(source.getArgumentTypes()), {}));
  target->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), b.getUnitAttr());
  ThreadBuilder thread(target);
  std::unique_ptr<Emitter> emitter = makeEmitter(thread, chipOf(source));
  if (failed(checkOps(source, *emitter)))
    return failure();

  ProducerOp producer = producerOf(source);
  int warps = numWarpsOf(source) +
              (producer ? warpsOf(producer) + groupWarps * hasIssuerGroup(producer) : 0);
  if (auto extra = source->getAttrOfType<IntegerAttr>(extraWarpsAttr))
    warps += int(extra.getInt());
  target.setKnownBlockSize(ArrayRef{warps * chipOf(source).warpSize, 1, 1});
  // What the source says overrides these defaults.
  target->setAttr(sharedBytesAttr, b.getI64IntegerAttr(0));
  if (!source.getOps<ClusterBarrierOp>().empty())
    target->setAttr(clusterAttr, b.getI32IntegerAttr(2));
  for (StringRef name : {sharedBytesAttr, clusterAttr, registersAttr})
    if (Attribute given = source->getAttr(name))
      target->setAttr(name, given);
  if (producer)
    target->setAttr(registersAttr, b.getI32IntegerAttr(shareRegisters(producer).launched));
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

  Lowering lowering(source, *emitter);
  lowering.lowerBlock(source.front(), target.getArguments());
  thread.setInsertionPointToEnd(&target.front());
  gpu::ReturnOp::create(thread);
  // A vector access reads only its first element's address and mask. Users go before their inputs.
  target.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isOpTriviallyDead(op))
      op->erase();
  });
  return failure(lowering.hasFailed());
}

LogicalResult lowerTiles(ModuleOp module, StringRef prefix, MakeEmitter makeEmitter) {
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  auto b = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  auto kernels = gpu::GPUModuleOp::create(b, "heddle.kernels");
  module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(), b.getUnitAttr());
  b.setInsertionPointToStart(kernels.getBody());
  LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI8Type(), 0), /*isConstant=*/false,
                         LLVM::Linkage::External, sharedSymbol, Attribute(), /*alignment=*/1024,
                         /*addrSpace=*/3);
  for (func::FuncOp function : functions) {
    if (StringRef chip = chipOf(function).name; !chip.starts_with(prefix))
      return function.emitError("is for ") << chip << ", and this pass is another vendor's";
    if (failed(lowerKernel(function, kernels, makeEmitter)))
      return failure();
    function.erase();
  }
  return success();
}

} // namespace heddle::thread
