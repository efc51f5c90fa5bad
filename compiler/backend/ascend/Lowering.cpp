#include "compiler/backend/ascend/Lowering.h"

#include "compiler/tile/analysis/Ties.h"

#include "mlir/Dialect/UB/IR/UBOps.h"

namespace heddle::ascend {

using namespace tile;

namespace {

/// A strip takes this share of the unified buffer as f32, which leaves room for its temporaries.
constexpr int64_t stripsInBuffer = 12;

bool isPointer(Value value) {
  return isa<BlockType>(value.getType()) || isa<LLVM::LLVMPointerType>(getElementTypeOrSelf(value));
}

/// The elementwise ops that serve this store alone, if its tile is too large to hold several times.
SmallVector<Operation *> opsForStrips(StoreOp store, const Chip &chip) {
  SetVector<Operation *> ops;
  auto isTaken = [&](OpOperand &use) {
    return &use == &store.getValueMutable() || ops.contains(use.getOwner());
  };
  for (Operation *op = store->getPrevNode(); op; op = op->getPrevNode())
    if ((op->hasTrait<OpTrait::Elementwise>() || isa<BroadcastOp>(op)) && !op->use_empty() &&
        tileOf(op->getResult(0)) &&
        tileOf(op->getResult(0)).getShape() == store.getTile().getShape() &&
        llvm::all_of(op->getUses(), isTaken))
      ops.insert(op);
  // A chain of ops has only a few tiles at a time. The cube rounds its result on the way out.
  constexpr int64_t mostTemporaries = 4;
  int64_t temporaries = 0;
  for (Operation *op : ops)
    if (!isa<BroadcastOp, arith::TruncFOp>(op))
      temporaries += isa<arith::ArithDialect>(op->getDialect()) ? 1 : mostTemporaries;
  int64_t tiles = temporaries ? std::min(1 + temporaries, mostTemporaries) : 0;
  if (tiles * store.getTile().getNumElements() * 4 <= chip.sharedBytes)
    return {};
  return llvm::to_vector(llvm::reverse(ops));
}

} // namespace

Lowering::Lowering(func::FuncOp source)
    : b(source.getLoc(), source), chip(chipOf(source)), alignment(source), source(source) {}

void Lowering::defineAll(ValueRange each, ValueRange lowered) {
  for (auto [value, made] : llvm::zip_equal(each, lowered))
    define(value, made);
}

SmallVector<int64_t> Lowering::shapeOf(Value tile) const {
  SmallVector<int64_t> shape(tileOf(tile).getShape());
  if (shape.empty())
    return {1};
  shape[0] = stripRows ? std::min(shape[0], stripRows) : shape[0];
  return shape;
}

Type Lowering::elementOf(Value value) const {
  return isPointer(value) ? IntegerType::get(value.getContext(), 64)
                          : getElementTypeOrSelf(tileOf(value) ? tileOf(value) : value.getType());
}

Type Lowering::typeOf(Value value) const {
  return tileOf(value) ? RankedTensorType::get(shapeOf(value), elementOf(value)) : elementOf(value);
}

/// Finds each pointer's origin, and the type of each origin's elements.
LogicalResult Lowering::tracePointers() {
  SmallVector<std::pair<Value, Value>> pending;
  for (Value parameter : llvm::make_filter_range(source.getArguments(), isPointer))
    pending.emplace_back(parameter, parameter);
  source.walk([&](LocalAllocOp alloc) { pending.emplace_back(alloc, alloc); });
  while (!pending.empty()) {
    auto [pointer, origin] = pending.pop_back_val();
    auto [known, isNew] = origins.try_emplace(pointer, origin);
    if (known->second != origin)
      return emitError(pointer.getLoc(), "on ")
             << chip.name << " a pointer must stay in one array, and this may be in either of two; "
             << "choose between the values that they load";
    if (!isNew)
      continue;
    for (OpOperand &use : pointer.getUses()) {
      Operation *user = use.getOwner();
      if (auto access = dyn_cast<AccessInterface>(user)) {
        Type type = access.getTile().getElementType();
        Type first = pointees.try_emplace(origin, type).first->second;
        if (use.getOperandNumber() == 0 && elementBytes(first) != elementBytes(type))
          return emitError(user->getLoc(), "on ")
                 << chip.name << " an array has one size of element, and this has " << first
                 << " and " << type << "; pass it once for each";
        continue;
      }
      Operation *owner = user->hasTrait<OpTrait::IsTerminator>() ? user->getParentOp() : user;
      SmallVector<Value> reached(owner->getNumRegions() ? ValueRange() : user->getResults());
      for (const Tie &tie : tiesOf(owner))
        if (llvm::is_contained(tie.sources, &use))
          reached.assign(tie.values);
      for (Value value : llvm::make_filter_range(reached, isPointer))
        pending.emplace_back(value, origin);
    }
  }
  return success();
}

/// The signature is that of Triton's kernels for Ascend.
LogicalResult Lowering::run() {
  if (failed(tracePointers()))
    return failure();
  auto arrayOf = [](Type element) { return MemRefType::get({ShapedType::kDynamic}, element); };
  std::array roles = {"ffts_base_address", "sync_block_lock", "workspace"};
  SmallVector<Type> types = {b.getI64Type(), arrayOf(b.getI8Type()), arrayOf(b.getI8Type())};
  for (Value parameter : source.getArguments())
    types.push_back(isPointer(parameter) ? arrayOf(pointees.lookup_or(parameter, b.getI8Type()))
                                         : parameter.getType());
  types.append(6, b.getI32Type());

  auto target = func::FuncOp::create(b, source.getName(), b.getFunctionType(types, {}));
  target->setAttr("hacc.entry", b.getUnitAttr());
  target->setAttr("hacc.function_kind", b.hacc("function_kind<DEVICE>"));
  for (auto [index, role] : llvm::enumerate(roles))
    target.setArgAttr(index, "hacc.arg_type", b.hacc(llvm::formatv("arg_type<{0}>", role).str()));
  b.setInsertionPointToStart(target.addEntryBlock());
  for (BlockArgument argument : target.getArguments())
    argument.setLoc(b.getUnknownLoc());
  grid = target.getArguments().take_back(6);
  SmallVector<Value> arguments(target.getArguments().slice(roles.size(), source.getNumArguments()));
  for (auto [parameter, argument] : llvm::zip_equal(source.getArguments(), arguments))
    if (isPointer(parameter))
      arrays[parameter] = std::exchange(argument, arith::ConstantIntOp::create(b, 0, 64));
  lowerBlock(source.front(), arguments);
  func::ReturnOp::create(b);
  return failure(refused);
}

SmallVector<Value> Lowering::lowerBlock(Block &block, ValueRange arguments) {
  defineAll(block.getArguments(), arguments);
  DenseMap<Operation *, SmallVector<Operation *>> strips;
  DenseSet<Operation *> deferred;
  for (StoreOp store : block.getOps<StoreOp>())
    deferred.insert_range(strips[store] = opsForStrips(store, chip));

  Location outer = b.getLoc();
  for (Operation &op : block.without_terminator()) {
    b.setLoc(op.getLoc());
    if (refused || deferred.contains(&op))
      continue;
    if (SmallVector<Operation *> ops = strips.lookup(&op); !ops.empty())
      lowerInStrips(cast<StoreOp>(op), ops);
    else
      lower(&op);
  }
  b.setLoc(outer);
  // After a refusal, any values of the right types let the callers finish.
  return llvm::map_to_vector(block.getTerminator()->getOperands(), [&](Value value) -> Value {
    if (refused)
      return ub::PoisonOp::create(b, typeOf(value));
    return tileOf(value) ? tensorOf(value) : (*this)[value];
  });
}

void Lowering::lowerInStrips(StoreOp store, ArrayRef<Operation *> ops) {
  RankedTensorType tile = store.getTile();
  int64_t rows = tile.getDimSize(0);
  int64_t each =
      std::max<int64_t>(rows * chip.sharedBytes / stripsInBuffer / 4 / tile.getNumElements(), 1);
  auto loop = scf::ForOp::create(b, b.index(0), b.index(rows), b.index(each));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  stripRows = each;
  firstRow = loop.getInductionVar();

  DenseMap<Value, Value> wholes;
  for (Operation *op : ops) {
    b.setLoc(op->getLoc());
    for (Value operand : op->getOperands()) {
      Value whole = (*this)[operand];
      if (!whole || isScalar(whole) || extentsOf(whole)[0] <= each)
        continue;
      SmallVector<OpFoldResult> starts(tile.getRank(), b.getIndexAttr(0));
      starts[0] = firstRow;
      wholes[operand] = whole;
      define(operand,
             tensor::ExtractSliceOp::create(
                 b, whole, starts, getAsIndexOpFoldResult(b.getContext(), shapeOf(operand)),
                 SmallVector<OpFoldResult>(tile.getRank(), b.getIndexAttr(1))));
    }
    if (!refused)
      lower(op);
  }
  for (auto [operand, whole] : wholes)
    if (operand != store.getValue())
      define(operand, whole);
  b.setLoc(store.getLoc());
  if (!refused)
    lower(store);
  stripRows = 0;
  firstRow = nullptr;
}

/// Whether the chip has the op's types, and room for what it loads.
bool Lowering::fits(Operation *op) {
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults())) {
    Type type = elementOf(value);
    if (isa<FloatType>(type) && !type.isF32() && !type.isF16() && !type.isBF16())
      refuse(op, chip.name, " has no ", type, "; use f32, f16 or bf16");
    else if (isPointer(value) && !origins.contains(value))
      refuse(op, "on ", chip.name,
             " a pointer must come from one of the kernel's parameters; pass the array, and keep "
             "an offset in its place");
    if (refused)
      return false;
  }
  // What is computed may yet be shared by two cores, or be needed only for an address.
  if (isa<LoadOp>(op) && !llvm::all_of(op->getUsers(), llvm::IsaPred<DotOp, TransposeOp>))
    if (int64_t bytes = tileBytes(op->getResult(0)); bytes > chip.sharedBytes)
      refuse(op, "this tile takes ", bytes, " bytes, and the unified buffer of ", chip.name,
             " has ", chip.sharedBytes, "; use smaller blocks");
  return !refused;
}

void Lowering::lower(Operation *op) {
  if (!fits(op))
    return;
  Attribute constant;
  if (isa<ub::PoisonOp>(op))
    constant = b.getZeroAttr(elementOf(op->getResult(0)));
  else if (SplatElementsAttr splat; matchPattern(op, m_Constant(&splat)))
    constant = splat.getSplatValue<Attribute>();
  else if (op->getNumResults() == 1 && !tileOf(op->getResult(0)))
    matchPattern(op, m_Constant(&constant));

  if (constant)
    define(op->getResult(0), arith::ConstantOp::create(b, cast<TypedAttr>(constant)));
  else if (auto extent = dyn_cast<NumProgramsOp>(op))
    define(extent, grid[extent.getAxis()]);
  else if (auto id = dyn_cast<ProgramIdOp>(op))
    define(id, grid[3 + id.getAxis()]);
  else if (auto alloc = dyn_cast<LocalAllocOp>(op))
    allocate(alloc);
  else if (isa<BarrierOp>(op))
    b.foreign("hivm.hir.pipe_barrier", "[<PIPE_ALL>]", {});
  else if (isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op) && !op->hasAttr("unsignedCmp"))
    lowerControlFlow(op);
  else if (auto dot = dyn_cast<DotOp>(op))
    lowerDot(*this, dot);
  else if (!lowerAccess(*this, op) && !lowerShapeOp(*this, op) && !lowerReduction(*this, op))
    lowerElementwise(*this, op);
}

void Lowering::refuseUnknown(Operation *op) {
  refuse(op, "'", op->getName(), "' cannot be said in HIVM; write the kernel for ", chip.name,
         " without it");
}

void Lowering::allocate(LocalAllocOp op) {
  if (op.getBytes() > chip.sharedBytes)
    refuse(op, "this buffer takes ", op.getBytes(), " bytes, and the unified buffer of ", chip.name,
           " has ", chip.sharedBytes);
  Type element = pointees.lookup_or(op, b.getI8Type());
  arrays[op] = b.buffer(op.getBytes() / elementBytes(element), element);
  define(op, arith::ConstantIntOp::create(b, 0, 64));
}

void Lowering::lowerControlFlow(Operation *op) {
  OperationState state(op->getLoc(), op->getName());
  for (Value operand : op->getOperands())
    state.addOperands(tileOf(operand) ? tensorOf(operand) : (*this)[operand]);
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    for (BlockArgument carried : loop.getRegionIterArgs()) {
      if (!accumulatorOf(carried))
        continue;
      // The first iteration clears the accumulator, so there must be one.
      state.operands[loop.getTiedLoopInit(carried)->getOperandNumber()] =
          b.empty(shapeOf(carried), elementOf(carried));
      Value first = (*this)[loop.getLowerBound()], end = (*this)[loop.getUpperBound()];
      wouldRun[op] = b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt, first, end);
      state.operands[1] = b.createOrFold<arith::SelectOp>(
          wouldRun[op], end, b.createOrFold<arith::AddIOp>(first, b.number(first, 1)));
    }
  }
  for (Value result : op->getResults())
    state.addTypes(typeOf(result));
  for (Region &region : op->getRegions()) {
    Region *made = state.addRegion();
    if (region.empty())
      continue;
    OpBuilder::InsertionGuard guard(b);
    Block *block = b.createBlock(made);
    for (Value argument : region.getArguments())
      block->addArgument(typeOf(argument), b.getUnknownLoc());
    SmallVector<Value> yielded = lowerBlock(region.front(), block->getArguments());
    b.OpBuilder::create(op->getLoc(), region.front().back().getName().getIdentifier(), yielded);
  }
  defineAll(op->getResults(), b.OpBuilder::create(state)->getResults());
}

} // namespace heddle::ascend
