#include "compiler/tile/transforms/DotLayout.h"

#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/ir/Kernel.h"

namespace heddle::tile {

SmallVector<Operation *> dotsBehind(DotOp second) {
  SmallVector<Operation *> dots;
  for (Worklist values(second.getA()); Value value = values.next();)
    if (Operation *op = value.getDefiningOp(); isa_and_nonnull<DotOp>(op))
      dots.push_back(op);
    else if (isElementwise(op))
      values.insert_range(op->getOperands());
  return dots;
}

bool isDecodedInLoop(Value operand) {
  auto renames = [](Operation *op) { return isa_and_nonnull<ReshapeOp, TransposeOp>(op); };
  while (renames(operand.getDefiningOp()))
    operand = operand.getDefiningOp()->getOperand(0);
  Block *body = operand.getParentBlock();
  if (!isa<scf::ForOp>(body->getParentOp()) || operand.getDefiningOp<LoadOp>())
    return false;
  bool loads = false;
  for (Worklist values(operand); Value value = values.next();) {
    Operation *op = value.getDefiningOp();
    if (value.getParentBlock() != body || !tileOf(value))
      continue;
    if (isa_and_nonnull<LoadOp>(op))
      loads = true;
    else if (renames(op) || isa_and_nonnull<BroadcastOp, SplatOp, JoinOp, MapOp>(op) ||
             isElementwise(op))
      values.insert_range(op->getOperands());
    else
      return false;
  }
  return loads;
}

DenseSet<Operation *> findChainedDots(Operation *function) {
  DenseSet<Operation *> chained;
  function->walk([&](DotOp second) {
    for (Operation *first : dotsBehind(second))
      chained.insert_range(std::array{first, second.getOperation()});
  });
  return chained;
}

/// Each thread gets a patch of up to 4x4 neighbours, which it reads as vectors.
static Layout chooseScalarLayout(const DotSpace &space, ThreadBits threads) {
  SmallVector<DotBits> m = space.bitsOf(DimM), n = space.bitsOf(DimN);
  SmallVector<DotBits> order = space.bitsOf(DimBatch), mixed;
  for (size_t i = 0; i < std::max(m.size(), n.size()); ++i)
    for (const auto *bits : {&n, &m})
      if (i < bits->size())
        mixed.push_back((*bits)[i]);
  int spare = int(mixed.size() + order.size()) - int(threads.lanes + threads.warps);
  ArrayRef<DotBits> rest =
      ArrayRef(mixed).drop_front(std::clamp(spare, 0, std::min(4, int(mixed.size()))));
  order.insert(order.begin(), rest.begin(), rest.end());
  BitList bases = space.elementsOf(DotSpace::C, order);
  std::sort(bases.begin(), bases.begin() + std::min<size_t>(threads.lanes, bases.size()));
  return distributeInOrder(space.elementOf(DotSpace::C, ~DotBits(0)), bases, threads);
}

Layout chooseDotLayout(DotOp op, bool chained) {
  DotSpace space(op);
  ThreadBits threads = threadBitsOf(op);
  const MatrixInstruction *instruction = space.instruction();
  if (!instruction)
    return chooseScalarLayout(space, threads);

  // Warps take the highest bits, and keep their own part as square as they can, which loads the
  // fewest operands. A group shares B whatever its width, so it takes rows first.
  SmallVector<DotBits> warps = instruction->groupWarps, batch = space.bitsOf(DimBatch);
  SmallVector<DotBits> m = space.bitsOf(DimM, llvm::Log2_32(instruction->m));
  // Two groups can share the lanes of tensor memory, by taking 16 each.
  if (instruction->usesTensorMemory && !llvm::is_contained(warps, dotBit(DimM, 4)))
    m.insert(m.begin(), dotBit(DimM, 4));
  SmallVector<DotBits> n = space.bitsOf(DimN, llvm::Log2_32(instruction->n));
  while (warps.size() < threads.warps) {
    bool isTall = (instruction->m << m.size()) >= (instruction->n << n.size());
    bool takesRows = !m.empty() && (chained || space.isGroup() || isTall);
    auto &from = !batch.empty() ? batch : (takesRows ? m : n);
    warps.push_back(from.empty() ? 0 : from.pop_back_val());
  }
  return space.layout(DotSpace::C, instruction->c.lanes, warps);
}

bool hasRoomForA(DotOp op, const Layout &result) {
  constexpr int mostRegisters = 224;
  DotSpace space(op);
  // A warp's MMAs take A piece by piece.
  return !space.isGroup() || space.usesTensorMemory() ||
         result.numRegisters() * elementBytes(op) +
                 space.operandLayout(DotSpace::A, result).numRegisters() *
                     elementBytes(op.getA()) <=
             4 * mostRegisters;
}

/// The dimension of a tile that a matrix instruction will take for K.
static std::optional<unsigned> depthDimension(Value tile) {
  for (OpOperand &use : tile.getUses()) {
    Operation *user = use.getOwner();
    if (auto dot = dyn_cast<DotOp>(user);
        dot && use.getOperandNumber() < 2 && DotSpace(dot).instruction())
      return tileOf(tile).getRank() - 1 - use.getOperandNumber();
    auto transpose = dyn_cast<TransposeOp>(user);
    if (transpose || isa<arith::ExtFOp, arith::TruncFOp, arith::SIToFPOp, NarrowOp>(user))
      if (std::optional<unsigned> dim = depthDimension(user->getResult(0)))
        return transpose ? transpose.getOrder()[*dim] : *dim;
  }
  return std::nullopt;
}

std::optional<Layout> chooseTransposingLayout(AccessInterface access) {
  const Chip &chip = chipOf(access);
  int bytes = elementBytes(access.getTile());
  if (!isa<LoadOp>(access) || chip.matrixMoves == MatrixMoves::Rows ||
      bytes > (chip.matrixMoves == MatrixMoves::Columns ? 1 : 2) ||
      !isEnabled(access, Feature::RegisterTransposes))
    return std::nullopt;
  Run run = access.getRunOrDefault();
  std::optional<unsigned> k = depthDimension(access->getResult(0));
  if (!k || k == run.dim)
    return std::nullopt;

  Shape shape = access.getTile().getShape();
  ThreadBits threads = threadBitsOf(access);
  int held = std::max(0, std::popcount(shape.all()) - int(threads.lanes + threads.warps));
  BitList along = splitBits(shape.field(run.dim)),
          down = splitBits(shape.leading(*k, chip.vectorBytes / bytes));
  // K gets what the vector leaves, but enough to fill a word.
  int wide = int(llvm::Log2_64(run.vector)), word = std::min(int(llvm::Log2_32(4 / bytes)), held);
  size_t deep = std::min<size_t>(std::max(held - wide, word), down.size());
  ArrayRef<Bits> across = ArrayRef(along).drop_front(std::min(wide, held - int(deep)));
  // Eight lanes along the run, and those that complete a vector of K, store to every bank once.
  BitList order(across.take_front(3));
  llvm::append_range(order, ArrayRef(down).drop_front(deep));
  llvm::append_range(order, across.drop_front(std::min<size_t>(3, across.size())));
  llvm::append_range(order, splitBits(shape.all() & ~unite(along) & ~unite(down)));
  return distributeInOrder(shape.all(), order, threads);
}

} // namespace heddle::tile
