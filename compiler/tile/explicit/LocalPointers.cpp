#include "compiler/tile/explicit/LocalPointers.h"

#include "compiler/tile/analysis/Alignment.h"
#include "compiler/tile/analysis/Ties.h"

#include "llvm/ADT/EquivalenceClasses.h"

namespace heddle::tile {

namespace {

bool isPointer(Value value) { return isa<LLVM::LLVMPointerType>(getElementTypeOrSelf(value)); }

/// What lifting branches leaves on paths that never use it.
bool isNull(Operation *op) {
  return isa_and_nonnull<PointerCastOp>(op) && isAllZeroBits(op->getOperand(0));
}

bool passesPointersOn(Operation *op) {
  return isa<AddPtrOp, AssumeOp, SplatOp, ExtractOp, ReshapeOp, BroadcastOp, TransposeOp, JoinOp,
             SplitOp, GatherOp, arith::SelectOp>(op);
}

/// Pointers that may be derived from one another.
llvm::EquivalenceClasses<Value> relatePointers(func::FuncOp kernel) {
  // One null may stand in for pointers that have nothing to do with each other.
  kernel.walk([](PointerCastOp null) {
    while (isNull(null) && null->getResult(0).hasNUsesOrMore(2))
      null->use_begin()->set(OpBuilder(null).clone(*null)->getResult(0));
  });
  llvm::EquivalenceClasses<Value> related;
  auto relate = [&](SmallVector<Value> values) {
    llvm::erase_if(values, std::not_fn(isPointer));
    for (Value value : values)
      related.unionSets(values[0], value);
  };
  kernel.walk([&](Operation *op) {
    if (isa<LocalAllocOp>(op) || passesPointersOn(op))
      relate(llvm::to_vector(llvm::concat<Value>(op->getOperands(), op->getResults())));
    for (const Tie &tie : tiesOf(op)) {
      SmallVector<Value> values(tie.values.begin(), tie.values.end());
      for (OpOperand *source : tie.sources)
        values.push_back(source->get());
      relate(values);
    }
  });
  return related;
}

/// The address space in which a thread function takes an argument.
unsigned spaceOf(OpOperand &argument) {
  Type parameter =
      cast<ThreadCallOp>(argument.getOwner()).getSignature().getInput(argument.getOperandNumber());
  return cast<LLVM::LLVMPointerType>(parameter).getAddressSpace();
}

LogicalResult collectUses(Value pointer, LocalMemory &memory) {
  Operation *source = pointer.getDefiningOp();
  if (!tieOf(pointer) &&
      !(source && (isa<LocalAllocOp>(source) || passesPointersOn(source) || isNull(source))))
    return memory.place->emitError(
        "a pointer may lead into this buffer or to global memory; give each an access of its own");
  for (OpOperand &use : pointer.getUses()) {
    Operation *user = use.getOwner();
    if ((isa<LoadOp, StoreOp, AtomicOp>(user) && use.getOperandNumber() == 0) ||
        (isa<ThreadCallOp>(user) && !tileOf(pointer) && spaceOf(use) != 1))
      memory.uses.push_back(&use);
    else if (!passesPointersOn(user) && !isa<scf::SCFDialect>(user->getDialect()))
      return user->emitError(
          "a pointer into a local buffer serves only for loads, stores and "
          "atomics, or alone as a thread function's `ptr<3>`; use its index here");
  }
  return success();
}

Value constant(ImplicitLocOpBuilder &b, Type type, int64_t value) {
  TypedAttr number = b.getI32IntegerAttr(int32_t(value));
  auto tile = dyn_cast<ShapedType>(type);
  return arith::ConstantOp::create(b, tile ? SplatElementsAttr::get(tile, number) : number);
}

/// Null if the op serves for offsets as it is.
Value asOffset(Operation *op, LocalMemory &memory) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Type type = op->getResult(0).getType();
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](LocalAllocOp alloc) {
        auto start = int64_t(llvm::alignTo(memory.bytes, 16));
        memory.bytes = start + alloc.getBytes();
        return constant(b, type, start);
      })
      .Case([&](PointerCastOp) { return constant(b, type, 0); })
      .Case([&](AssumeOp) { return op->getOperand(0); })
      .Case([&](AddPtrOp add) {
        Value count = add.getOffset();
        if (elementBytes(count) < 4)
          count = arith::ExtSIOp::create(b, type, count);
        else if (elementBytes(count) > 4)
          count = arith::TruncIOp::create(b, type, count);
        Value bytes = arith::MulIOp::create(b, count, constant(b, type, add.getScale()));
        return arith::AddIOp::create(b, type, op->getOperand(0), bytes);
      })
      .Default(Value());
}

} // namespace

FailureOr<SmallVector<LocalMemory>> replaceLocalPointers(func::FuncOp kernel) {
  SmallVector<LocalAllocOp> allocs;
  SmallVector<OpOperand *> passed;
  kernel.walk([&](Operation *op) {
    if (auto alloc = dyn_cast<LocalAllocOp>(op))
      allocs.push_back(alloc);
    for (OpOperand &use : op->getOpOperands())
      if (isa<ThreadCallOp>(op) && isPointer(use.get()) && spaceOf(use) > 1)
        passed.push_back(&use);
  });
  SmallVector<LocalMemory> memories;
  llvm::MapVector<Value, size_t> memoryOf;
  auto related = allocs.empty() ? llvm::EquivalenceClasses<Value>() : relatePointers(kernel);
  for (LocalAllocOp alloc : allocs) {
    if (memoryOf.contains(alloc))
      continue;
    LocalMemory &memory = memories.emplace_back(LocalMemory{alloc});
    bool staysInBlock = true;
    for (Value pointer : related.members(alloc)) {
      memoryOf[pointer] = memories.size() - 1;
      if (failed(collectUses(pointer, memory)))
        return failure();
      Operation *source = pointer.getDefiningOp();
      staysInBlock &=
          source == alloc ||
          !(isa_and_nonnull<LocalAllocOp>(source) || (source && source->isAncestor(alloc)) ||
            (!source && pointer.getParentRegion()->isAncestor(alloc->getParentRegion())));
    }
    // The op before it keeps the place, since the allocation is about to go.
    Operation *first = staysInBlock ? alloc : kernel.front().findAncestorOpInBlock(*alloc);
    ImplicitLocOpBuilder b(alloc.getLoc(), first);
    memory.place = constant(b, b.getI32Type(), 0).getDefiningOp();
  }
  for (OpOperand *use : passed)
    if (!memoryOf.contains(use->get()))
      return use->getOwner()->emitError("this function takes shared memory for argument ")
             << use->getOperandNumber() << ", and gets a pointer to global memory";
  if (memories.empty())
    return memories;

  AlignmentAnalysis alignment(kernel);
  for (LocalMemory &memory : memories)
    for (OpOperand *use : memory.uses)
      if (auto access = dyn_cast<AccessInterface>(use->getOwner()))
        access->setAttr("run", alignment.runOf(access));
  Type offset = IntegerType::get(kernel.getContext(), 32);
  for (Value pointer : llvm::make_first_range(memoryOf))
    pointer.setType(tileOf(pointer) ? tileOf(pointer).clone(offset) : offset);
  for (auto [pointer, index] : memoryOf)
    if (Operation *op = pointer.getDefiningOp())
      if (Value made = asOffset(op, memories[index])) {
        pointer.replaceAllUsesWith(made);
        op->erase();
      }
  return memories;
}

} // namespace heddle::tile
