#include "compiler/layout/SharedAccess.h"
#include "compiler/tile/analysis/Alignment.h"
#include "compiler/tile/analysis/Ties.h"
#include "compiler/tile/explicit/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/EquivalenceClasses.h"

namespace heddle::tile {
#define GEN_PASS_DEF_RESOLVEPOINTERS
#include "compiler/tile/explicit/Passes.h.inc"

namespace {

//===--- Which accesses reach which buffer. Their pointers become offsets. ---===//

/// The memory of all local buffers that some pointer may reach.
struct LocalMemory {
  /// Where it is to be allocated.
  Operation *place = nullptr;
  int64_t bytes = 0;
  /// The addresses of accesses, and the arguments of thread functions. Each is now an i32 count of
  /// bytes, so its op is invalid until the caller has replaced it. An access has its `run`.
  SmallVector<OpOperand *> uses;
};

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
    for (const Tie &tie : tiesOf(op))
      relate(tie.allValues());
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

/// Null if the op serves for offsets as it is.
Value asOffset(Operation *op, LocalMemory &memory) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Type type = op->getResult(0).getType();
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](LocalAllocOp alloc) {
        auto start = int64_t(llvm::alignTo(memory.bytes, 16));
        memory.bytes = start + alloc.getBytes();
        return makeConstant(b, type, start);
      })
      .Case([&](PointerCastOp) { return makeConstant(b, type, 0); })
      .Case([&](AssumeOp) { return op->getOperand(0); })
      .Case([&](AddPtrOp add) {
        Value count = add.getOffset();
        if (elementBytes(count) < 4)
          count = arith::ExtSIOp::create(b, type, count);
        else if (elementBytes(count) > 4)
          count = arith::TruncIOp::create(b, type, count);
        Value bytes = arith::MulIOp::create(b, count, makeConstant(b, type, add.getScale()));
        return arith::AddIOp::create(b, type, op->getOperand(0), bytes);
      })
      .Default(Value());
}

/// Reports a pointer that is put to any other use, or that may also point to global memory.
FailureOr<SmallVector<LocalMemory>> replaceLocalPointers(func::FuncOp kernel) {
  SmallVector<LocalAllocOp> allocs = collectOps<LocalAllocOp>(kernel);
  SmallVector<OpOperand *> passed;
  for (ThreadCallOp call : collectOps<ThreadCallOp>(kernel))
    for (OpOperand &use : call->getOpOperands())
      if (isPointer(use.get()) && spaceOf(use) > 1)
        passed.push_back(&use);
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
    // A dummy constant keeps the place, since the allocation is about to go.
    Operation *first = staysInBlock ? alloc : kernel.front().findAncestorOpInBlock(*alloc);
    ImplicitLocOpBuilder b(alloc.getLoc(), first);
    memory.place = makeConstant(b, b.getI32Type(), 0).getDefiningOp();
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
      if (Value made = asOffset(op, memories[index]))
        replaceOp(op, made);
  return memories;
}

//===--- The offsets that are computed from constants and iotas alone ---===//

using Binary = int64_t (*)(int64_t, int64_t);

/// What is undefined comes out negative.
Binary meaningOf(Operation *op) {
  using namespace arith;
  auto is = [](Binary meaning) { return [=](auto) { return meaning; }; };
  return TypeSwitch<Operation *, Binary>(op)
      .Case<AddIOp>(is([](auto x, auto y) { return x + y; }))
      .Case<SubIOp>(is([](auto x, auto y) { return x - y; }))
      .Case<MulIOp>(is([](auto x, auto y) { return x * y; }))
      .Case<DivSIOp, DivUIOp>(is([](auto x, auto y) { return y ? x / y : -1; }))
      .Case<RemSIOp, RemUIOp>(is([](auto x, auto y) { return y ? x % y : -1; }))
      .Case<ShLIOp>(is([](auto x, auto y) { return y < 32 ? x << y : -1; }))
      .Case<ShRSIOp, ShRUIOp>(is([](auto x, auto y) { return y < 32 ? x >> y : -1; }))
      .Case<AndIOp>(is([](auto x, auto y) { return x & y; }))
      .Default(Binary());
}

class KnownTiles {
public:
  /// In row-major order. It is empty unless every step on the way is a natural number of 31 bits.
  ArrayRef<int64_t> elementsOf(Value value) {
    if (auto found = known.find(value); found != known.end())
      return found->second;
    std::vector<int64_t> elements;
    if (Operation *op = value.getDefiningOp(); op && elementBytes(value) >= 4)
      elements = compute(op, tileOf(value) ? tileOf(value).getNumElements() : 1);
    if (!llvm::all_of(elements, [](int64_t element) { return llvm::isUInt<31>(element); }))
      elements.clear();
    return known[value] = std::move(elements);
  }

private:
  std::vector<int64_t> compute(Operation *op, size_t count) {
    auto each = [&](auto element) {
      std::vector<int64_t> elements(count);
      llvm::transform(llvm::seq<Bits>(count), elements.begin(), element);
      return elements;
    };
    if (APInt constant; matchPattern(op, m_ConstantInt(&constant)))
      return each([&](Bits) { return constant.getSExtValue(); });
    if (isa<IotaOp>(op))
      return each([](Bits index) { return index; });
    Binary binary = meaningOf(op);
    if (!binary && !isa<SplatOp, ReshapeOp, BroadcastOp, TransposeOp, AssumeOp, arith::ExtSIOp,
                        arith::ExtUIOp, arith::TruncIOp>(op))
      return {};
    ArrayRef<int64_t> first = elementsOf(op->getOperands().front());
    ArrayRef<int64_t> last = first.empty() ? first : elementsOf(op->getOperands().back());
    if (last.empty())
      return {};
    if (binary)
      return each([&](Bits index) { return binary(first[index], last[index]); });
    if (!isa<BroadcastOp, TransposeOp>(op))
      return each([&](Bits index) { return first[index % first.size()]; });
    auto bases =
        llvm::map_to_vector(splitBits(count - 1), [&](Bits bit) { return sourceIndex(op, bit); });
    return each([&](Bits index) { return first[combine(bases, index)]; });
  }

  DenseMap<Value, std::vector<int64_t>> known;
};

//===--- The accesses as ops on shared memory ---===//

/// The bytes of one row of banks. A smaller part of a buffer is not worth an allocation.
constexpr int lineBytes = 128;

/// A load or a store that covers each element of a fixed range once.
struct Whole {
  Operation *op;
  RankedTensorType tile;
  int64_t start, end;
  /// With one dimension for each bit of an index, this transposes the range into the tile.
  SmallVector<int32_t> order;
};

std::optional<Whole> matchWhole(Operation *op, ArrayRef<int64_t> offsets) {
  if (!isa<LoadOp, StoreOp>(op) || offsets.empty())
    return std::nullopt;
  RankedTensorType tile = cast<AccessInterface>(op).getTile();
  int64_t bytes = elementBytes(tile);
  Whole whole{op, tile, offsets[0], offsets[0] + bytes * tile.getNumElements()};
  Bits all = Shape(tile.getShape()).all();
  BitList steps;
  for (Bits bit : splitBits(all))
    steps.push_back((offsets[bit] - whole.start) / bytes);
  auto fits = [&](Bits index) {
    return offsets[index] == whole.start + bytes * combine(steps, index);
  };
  if (!std::ranges::is_permutation(steps, splitBits(all)) ||
      !llvm::all_of(llvm::seq(all + 1), fits))
    return std::nullopt;
  for (Bits step : llvm::reverse(steps))
    whole.order.push_back(int32_t(steps.size()) - 1 - std::countr_zero(step));
  return whole;
}

Value arrange(ImplicitLocOpBuilder &b, Value value, ArrayRef<int32_t> order, Type type) {
  value = permuteBits(b, value, order);
  return value.getType() == type ? value : ReshapeOp::create(b, type, value);
}

Value allocate(const LocalMemory &memory, BufferType type) {
  ImplicitLocOpBuilder b(memory.place->getLoc(), memory.place);
  auto alloc = AllocOp::create(b, type);
  setFlag(alloc, asWrittenAttr);
  return alloc;
}

/// The accesses all have the same range.
void resolveAsTile(const LocalMemory &memory, ArrayRef<Whole> accesses) {
  const Whole *plain = llvm::find_if(accesses, [](auto &w) { return llvm::is_sorted(w.order); });
  RankedTensorType held = (plain == accesses.end() ? accesses[0] : *plain).tile;
  Layout layout = held.getRank() < 2 ? rowMajorLayout(held)
                                     : panelLayout(held.getShape(), held.getRank() - 1, lineBytes,
                                                   elementBytes(held));
  Value buffer = allocate(memory, BufferType::get(held, layout));
  // A masked store reads what it leaves, so that must be defined.
  auto merges = [](auto &w) { return isa<StoreOp>(w.op) && cast<StoreOp>(w.op).getMask(); };
  if (ImplicitLocOpBuilder b(buffer.getLoc(), memory.place); llvm::any_of(accesses, merges))
    SharedStoreOp::create(b, makeConstant(b, held, 0), buffer);

  for (const Whole &whole : accesses) {
    ImplicitLocOpBuilder b(whole.op->getLoc(), whole.op);
    auto read = [&] {
      return arrange(b, SharedLoadOp::create(b, held, buffer), whole.order, whole.tile);
    };
    Value mask = cast<AccessInterface>(whole.op).getMask();
    if (auto load = dyn_cast<LoadOp>(whole.op)) {
      Value value = read(), fill = load.getFill();
      load.replaceAllUsesWith(
          mask ? arith::SelectOp::create(b, mask, value,
                                         fill ? fill : makeConstant(b, whole.tile, 0))
               : value);
    } else {
      Value value = cast<StoreOp>(whole.op).getValue();
      value = mask ? arith::SelectOp::create(b, mask, value, read()) : value;
      SharedStoreOp::create(b, arrange(b, value, inverseOrder(whole.order), held), buffer);
    }
    whole.op->erase();
  }
}

void resolveByIndex(Value buffer, OpOperand &use) {
  Operation *op = use.getOwner();
  ImplicitLocOpBuilder b(op->getLoc(), op);
  auto access = dyn_cast<AccessInterface>(op);
  if (!access)
    return use.set(PartOp::create(b, buffer.getType(), buffer, use.get(), 0));
  auto measured = op->getAttrOfType<RunAttr>("run");
  Value mask = access.getMask();
  auto create = [&](AtomicKind kind, Value value, Value expected = {}) -> Value {
    return SharedIndexOp::create(b, buffer, use.get(), value, expected, mask, IntegerAttr(), kind,
                                 RunAttr::get(b.getContext(), measured.getDim(),
                                              measured.getLength(), measured.getVector(), 0));
  };
  if (auto load = dyn_cast<LoadOp>(op)) {
    Value value = create(AtomicKind::Load, makeConstant(b, load.getType(), 0));
    load.replaceAllUsesWith(
        mask && load.getFill() ? arith::SelectOp::create(b, mask, value, load.getFill()) : value);
  } else if (auto atomic = dyn_cast<AtomicOp>(op)) {
    atomic.replaceAllUsesWith(create(atomic.getKind(), atomic.getValue(), atomic.getExpected()));
  } else {
    create(AtomicKind::Store, cast<StoreOp>(op).getValue());
  }
  op->erase();
}

void resolve(const LocalMemory &memory) {
  KnownTiles known;
  std::map<int64_t, SmallVector<Whole>> ranges;
  bool areTiles = true;
  for (OpOperand *use : memory.uses) {
    ArrayRef<int64_t> offsets = known.elementsOf(use->get());
    auto access = dyn_cast<AccessInterface>(use->getOwner());
    if (access && !access.getMask() && !offsets.empty() &&
        std::ranges::max(offsets) >= memory.bytes)
      access.emitWarning("this access reaches byte ")
          << std::ranges::max(offsets) << " of a local buffer of " << memory.bytes << " bytes";
    std::optional<Whole> whole = matchWhole(use->getOwner(), offsets);
    areTiles &= whole && whole->end <= memory.bytes;
    if (whole)
      ranges[whole->start].push_back(*whole);
  }
  int64_t end = 0;
  for (auto &[start, accesses] : ranges) {
    auto extentOf = [](const Whole &w) { return std::pair(w.end, w.tile.getElementType()); };
    areTiles &= start >= std::exchange(end, accesses[0].end) &&
                llvm::all_equal(llvm::map_to_vector(accesses, extentOf)) &&
                (ranges.size() == 1 || end - start >= lineBytes);
  }
  if (areTiles) {
    for (ArrayRef<Whole> accesses : llvm::make_second_range(ranges))
      resolveAsTile(memory, accesses);
    return;
  }
  auto byte = RankedTensorType::get({1}, IntegerType::get(memory.place->getContext(), 8));
  Value buffer = allocate(memory, BufferType::get(byte, rowMajorLayout(byte), int(memory.bytes)));
  for (OpOperand *use : memory.uses)
    resolveByIndex(buffer, *use);
}

struct ResolvePointers : impl::ResolvePointersBase<ResolvePointers> {
  void runOnOperation() override {
    std::optional<SmallVector<LocalMemory>> memories = replaceLocalPointers(getOperation());
    if (!memories)
      return signalPassFailure();
    llvm::for_each(*memories, resolve);
    if (IRRewriter rewriter(&getContext()); !memories->empty())
      (void)runRegionDCE(rewriter, getOperation().getBody());
  }
};

} // namespace
} // namespace heddle::tile
