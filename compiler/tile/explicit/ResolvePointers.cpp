#include "compiler/layout/SharedAccess.h"
#include "compiler/tile/analysis/KnownTiles.h"
#include "compiler/tile/explicit/LocalPointers.h"
#include "compiler/tile/explicit/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"

#include "mlir/Transforms/RegionUtils.h"

namespace heddle::tile {
#define GEN_PASS_DEF_RESOLVEPOINTERS
#include "compiler/tile/explicit/Passes.h.inc"

namespace {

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
  if (!llvm::is_sorted(order))
    value = TransposeOp::create(b, reshape(b, value, SmallVector<int64_t>(order.size(), 2)), order);
  return value.getType() == type ? value : ReshapeOp::create(b, type, value);
}

Value zerosLike(ImplicitLocOpBuilder &b, Type type) {
  return arith::ConstantOp::create(b, b.getZeroAttr(type));
}

Value allocate(const LocalMemory &memory, BufferType type) {
  ImplicitLocOpBuilder b(memory.place->getLoc(), memory.place);
  auto alloc = AllocOp::create(b, type);
  alloc->setAttr(asWrittenAttr, b.getUnitAttr());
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
    SharedStoreOp::create(b, zerosLike(b, held), buffer);

  for (const Whole &whole : accesses) {
    ImplicitLocOpBuilder b(whole.op->getLoc(), whole.op);
    auto read = [&] {
      return arrange(b, SharedLoadOp::create(b, held, buffer), whole.order, whole.tile);
    };
    Value mask = cast<AccessInterface>(whole.op).getMask();
    if (auto load = dyn_cast<LoadOp>(whole.op)) {
      Value value = read(), fill = load.getFill();
      load.replaceAllUsesWith(
          mask ? arith::SelectOp::create(b, mask, value, fill ? fill : zerosLike(b, whole.tile))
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
    Value value = create(AtomicKind::Load, zerosLike(b, load.getType()));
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
