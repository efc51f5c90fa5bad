// Buffers, and the ops that read, write and order them.
#include "compiler/thread/SharedTile.h"

namespace heddle::thread {

using namespace tile;

namespace {

void lowerAlloc(Lowering &l, AllocOp op) {
  if (!op.getOffset())
    return l.refuse(op, "has no offset");
  Value base = LLVM::AddressOfOp::create(l.b, registerType(op.getType()), sharedSymbol);
  l.define(op, {l.b.pointerTo({base, int64_t(*op.getOffset())})});
}

void lowerLoad(Lowering &l, SharedLoadOp op) {
  // A column should run across the first lanes' dimension, as that of a dot's operand does.
  Shape shape = shapeOf(op);
  BitList preferred;
  for (unsigned dim = 0; l.chip.matrixMoves == MatrixMoves::Columns && dim < shape.rank(); ++dim)
    if (shape.field(dim) & layoutOf(op).bases(Layout::Lane)[0])
      preferred = splitBits(shape.all() & ~shape.field(dim));
  SharedTile tile(l, op.getBuffer(), layoutOf(op), /*matrices=*/true, preferred);
  l.define(op, [&](Bits element) { return tile.load(element); });
}

void lowerStore(Lowering &l, SharedStoreOp op) {
  const Layout &layout = layoutOf(op.getValue()), &shared = layoutOf(op.getBuffer());
  auto cost = [&](MatrixMoves moves) {
    return sharedAccessCost(layout, shared, elementBytes(op.getValue()), {}, moves);
  };
  // Every lane takes part in a store of matrices, so none may hold a copy.
  bool matrices = l.chip.hasMatrixStores && isEnabled(op, Feature::MatrixStores) &&
                  !llvm::is_contained(layout.bases(Layout::Lane), 0) &&
                  cost(MatrixMoves::Rows) < cost(MatrixMoves::None);
  SharedTile(l, op.getBuffer(), layout, matrices).store([&](Bits element) {
    return l.element(op.getValue(), element);
  });
}

/// An index outside the axis wraps, and so stays inside the buffer.
void lowerGather(Lowering &l, GatherOp op) {
  ThreadBuilder &b = l.b;
  Shape from = shapeOf(op.getSource()), to = shapeOf(op);
  Bits axis = from.field(op.getAxis());
  auto inSource = [&](Bits e) { return expand(compress(e, ~to.field(op.getAxis())), ~axis); };
  Value own = b.apply(llvm::map_to_vector(layoutOf(op).threadBases(), inSource));
  Type type = registerType(op.getType());
  l.define(op, [&](Bits element) {
    Value index = b.toI32(l.element(op.getIndices(), element));
    Value source = b.add(b.add(own, inSource(element)), b.apply(splitBits(axis), index));
    Value word =
        LLVM::LoadOp::create(b, b.wordType(type, 1), pointerToElement(l, op.getSource(), source));
    return b.unpack(word, type)[0];
  });
}

void lowerCount(Lowering &l, SharedCountOp op) {
  ThreadBuilder &b = l.b;
  const Layout &layout = layoutOf(op.getIndices());
  Value isFirstCopy = b.isFirstCopy(layout);
  for (Bits element : span(layout.bases(Layout::Register))) {
    Value index = l.element(op.getIndices(), element);
    if (elementBytes(index) < 4)
      index = b.toI32(index);
    Value hasBin =
        b.compare(arith::CmpIPredicate::ult, index, tileOf(op.getBuffer()).getNumElements());
    b.when(b.both(b.both(isFirstCopy, l.element(op.getMask(), element)), hasBin), [&] {
      LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::add,
                                pointerToElement(l, op.getBuffer(), b.toI32(index)), b.i32(1),
                                LLVM::AtomicOrdering::monotonic);
    });
  }
}

void lowerStage(Lowering &l, StageOp op) {
  int bytes = int(op.getType().getStageBytes());
  l.define(op, {l.b.advance(l.scalar(op.getRing()), l.scalar(op.getIndex()), bytes)});
}

void lowerStagger(Lowering &l, StaggerOp op) {
  auto side = op.getUpper() ? arith::CmpIPredicate::uge : arith::CmpIPredicate::ult;
  int half = numWarpsOf(op) * l.chip.warpSize / 2;
  l.b.when(l.b.compare(side, l.warpUniformThreadId(), half), [&] { l.barrier(); });
}

} // namespace

bool lowerSharedAccess(Lowering &l, Operation *op) {
  if (isa<GatherOp>(op) && !isa<BufferType>(op->getOperand(0).getType()))
    return false;
  return l.dispatch(
      op, lowerAlloc, lowerStage, lowerStore, lowerLoad, lowerGather, lowerCount, lowerStagger,
      [&](BarrierOp) { l.barrier(); },
      [&](PriorityOp priority) { l.as<PriorityEmitter>().setPriority(priority.getLevel()); },
      [&](AsyncFenceOp fence) { l.as<TmaEmitter>().fenceAsync(fence.getGlobal()); });
}

} // namespace heddle::thread
