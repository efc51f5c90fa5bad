#include "compiler/layout/Conversion.h"
#include "compiler/layout/SharedAccess.h"
#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/ir/TensorMemory.h"
#include "compiler/tile/transforms/DotLayout.h"
#include "compiler/tile/transforms/LayoutTransfer.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"
#include "compiler/tile/transforms/Rings.h"

namespace heddle::tile {
#define GEN_PASS_DEF_STAGEDOTS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// What a thread may keep in registers, for a whole loop, of an operand that does not change.
constexpr int maxInvariantBytes = 128;
/// What it may keep of an operand for which shared memory has no room.
constexpr int maxCrowdedBytes = 1024;
constexpr int maxPanelBytes = 128, minPanelBytes = 32;

bool onlyRenames(Operation *op) {
  return isa_and_nonnull<ReshapeOp, TransposeOp, ConvertLayoutOp>(op);
}

/// The tile from which a value comes with its elements only renamed.
Value originOf(Value value) {
  Operation *op = value.getDefiningOp();
  return onlyRenames(op) ? originOf(op->getOperand(0)) : value;
}

/// The layout that the origin gives a value if no conversion comes between.
Layout inheritedLayout(Value value) {
  Operation *op = value.getDefiningOp();
  // Where the launch finds it aligned, TMA will write whole rows of a load that threads cannot.
  if (auto load = dyn_cast_or_null<LoadOp>(op); load && chipOf(load).tma) {
    Run run = load.getRunOrDefault();
    int64_t whole = chipOf(load).vectorBytes / elementBytes(load);
    if (run.vector < whole && run.length >= whole)
      return coalescedLayout(shapeOf(load), {run.dim, run.length, whole}, threadBitsOf(load));
  }
  if (!onlyRenames(op))
    return layoutOf(value);
  Layout source = inheritedLayout(op->getOperand(0));
  return resultLayout(op, source).value_or(source);
}

/// Of the last two dimensions, the one along which a layout keeps neighbours closest.
unsigned majorDimension(const Layout &layout, const Shape &shape) {
  unsigned last = shape.rank() - 1;
  Bits row = shape.leading(last - 1, 2), column = shape.leading(last, 2);
  Bits held = layout.mask(Layout::Register) & (row | column);
  Bits closest = held == row || held == column ? held : layout.bases(Layout::Lane)[0];
  return closest & shape.field(last - 1) ? last - 1 : last;
}

Layout chooseGroupBuffer(DotOp op, const DotSpace &space, DotSpace::Operand operand) {
  Value value = op->getOperand(operand);
  Shape shape = shapeOf(value);
  int64_t bytes = elementBytes(value);
  unsigned k = operand == DotSpace::A ? 1 : 0,
           major = majorDimension(inheritedLayout(value), shape);
  // One instruction must cover whole panels of the dimension that it reads transposed.
  int64_t across = operand == DotSpace::A ? space.instruction()->m : space.groupWidth(layoutOf(op));
  bool holdsFloat4 = !op.getScales().empty() && getElementTypeOrSelf(value).isInteger();
  if (!space.instruction()->readsTransposed || across * bytes < minPanelBytes || holdsFloat4)
    major = k;
  int64_t panelBytes =
      std::min<int64_t>(maxPanelBytes, bytes * (major == k ? shape.extent(k) : across));
  return panelLayout(shape, major, int(panelBytes), int(bytes));
}

/// Whether a load in a loop may yet become copies in which each lane moves a whole vector.
bool fillsDirectly(LoadOp load) {
  return load && movesDirectVectors(load) && !layoutOf(load).redundantThreads() &&
         layoutOf(load) ==
             coalescedLayout(shapeOf(load), load.getRunOrDefault(), threadBitsOf(load));
}

/// Keeps the writer's vectors whole, so that an asynchronous copy can fill the buffer too. Where
/// none can, and no load moves matrices, the writer may as well transpose its registers.
Layout chooseWarpBuffer(DotOp op, const DotSpace &space, DotSpace::Operand operand) {
  const Chip &chip = chipOf(op);
  Value value = op->getOperand(operand);
  Shape shape = shapeOf(value);
  Layout writer = inheritedLayout(value), reader = space.operandLayout(operand);
  int bytes = elementBytes(value);
  BitList fragment;
  if (const MatrixInstruction *instruction = space.instruction())
    fragment = space.elementsOf(
        operand, (operand == DotSpace::A ? instruction->a : instruction->b).registers);
  unsigned major = majorDimension(writer, shape);
  BitList vector = splitBits(shape.leading(major, chip.vectorBytes / bytes));

  SmallVector<Layout> candidates;
  if (fillsDirectly(originOf(value).getDefiningOp<LoadOp>()) &&
      !(unite(vector) & ~writer.mask(Layout::Register))) {
    Layout plain = laneOrderLayout(vector, writer);
    candidates.push_back(
        twistAgainst(planSharedAccess(reader, plain, bytes, chip.matrixMoves, fragment), plain,
                     vector.size(), bytes, chip.readBanks));
  } else {
    candidates = {panelLayout(shape, major, maxPanelBytes, bytes),
                  swizzleAround(vector, writer, reader, bytes, chip.readBanks)};
    unsigned k = shape.rank() - 1 - operand;
    if (chip.asyncCopies != AsyncCopies::Anywhere)
      candidates.push_back(swizzleAround(splitBits(shape.leading(k, chip.vectorBytes / bytes)),
                                         writer, reader, bytes, chip.readBanks));
  }
  return *std::ranges::min_element(candidates, {}, [&](const Layout &shared) {
    return sharedAccessCost(writer, shared, bytes) +
           sharedAccessCost(reader, shared, bytes, chip.readBanks, chip.matrixMoves, fragment);
  });
}

/// Whether threads can store a tile to tensor memory, as an operand, from that layout.
bool reachesTensorMemory(Value value, const Layout &layout) {
  BufferType operand = tensorBufferFor(tileOf(value), /*packed=*/true);
  return planTensorAccess(layout, layoutOf(operand), elementBytes(value)).has_value();
}

bool convertsWithinWarps(Value value, const Layout &to) {
  return cheapestConversion(layoutOf(value), to, elementBytes(value)).route != Route::SharedMemory;
}

/// An A that each iteration computes goes from registers to tensor memory, if that has room for it
/// beside any accumulator.
bool suitsTensorMemory(DotOp op, const DotSpace &space) {
  Value value = op.getA();
  auto loop = loopAround(op);
  if (originOf(value).getDefiningOp<LoadOp>() || (loop && loop.isDefinedOutsideOfLoop(value)) ||
      !op.getScales().empty())
    return false;
  int columns = 0;
  op->getParentOfType<func::FuncOp>().walk([&](DotOp other) {
    if (usesTensorMemory(other))
      columns = std::max(columns, columnsOf(tensorBufferFor(other.getType(), /*packed=*/false)));
  });
  Layout wanted = space.operandLayout(DotSpace::A);
  return columns + columnsOf(tensorBufferFor(tileOf(value), /*packed=*/true)) <=
             chipOf(op).tensorColumns &&
         (reachesTensorMemory(value, layoutOf(value)) ||
          (reachesTensorMemory(value, wanted) && convertsWithinWarps(value, wanted)));
}

bool isBestInRegisters(DotOp op, const DotSpace &space, DotSpace::Operand operand) {
  if (space.isGroup() && (operand == DotSpace::B || !hasRoomForA(op, layoutOf(op))))
    return false;
  if (space.usesTensorMemory())
    return suitsTensorMemory(op, space);
  Value value = op->getOperand(operand);
  Layout wanted = space.operandLayout(operand);
  if (!originOf(value).getDefiningOp<LoadOp>() && convertsWithinWarps(value, wanted))
    return true;
  auto loop = loopAround(op);
  return loop && loop.isDefinedOutsideOfLoop(value) && !space.isGroup() &&
         space.bytesPerThread(operand) <= maxInvariantBytes;
}

/// The operands that the dot reads from buffers.
SmallVector<DotSpace::Operand> chooseBuffered(DotOp op, const DotSpace &space) {
  SmallVector<DotSpace::Operand> buffered;
  DenseSet<Value> origins;
  int64_t bytes = 0;
  for (DotSpace::Operand operand : {DotSpace::A, DotSpace::B}) {
    if (isBestInRegisters(op, space, operand))
      continue;
    buffered.push_back(operand);
    Value value = op->getOperand(operand);
    if (origins.insert(originOf(value)).second)
      bytes += tileBytes(value);
  }
  const Chip &chip = chipOf(op);
  if (bytes <= chip.sharedBytes || space.isGroup() ||
      llvm::any_of(buffered, [&](DotSpace::Operand operand) {
        return space.bytesPerThread(operand) > maxCrowdedBytes;
      }))
    return buffered;
  // A conversion goes in rounds, so it needs little room.
  warnAuthor(op) << "this dot's operands take " << bytes << " bytes, but " << chip.name << " has "
                 << chip.sharedBytes
                 << " of shared memory; keeping them in registers, which may spill";
  return {};
}

struct StageDots : impl::StageDotsBase<StageDots> {
  void runOnOperation() override {
    made.clear();
    for (DotOp op : collectOps<DotOp>(getOperation()))
      if (!op->hasAttr(asWrittenAttr))
        stage(op);
  }

  void stage(DotOp op) {
    DotSpace space(op);
    SmallVector<DotSpace::Operand> buffered = chooseBuffered(op, space);
    SmallVector<Value> buffers;
    for (DotSpace::Operand operand : {DotSpace::A, DotSpace::B}) {
      Value value = op->getOperand(operand);
      if (llvm::is_contained(buffered, operand)) {
        value = bufferFor(value, space.isGroup() ? chooseGroupBuffer(op, space, operand)
                                                 : chooseWarpBuffer(op, space, operand));
        buffers.push_back(value);
      } else if (!space.usesTensorMemory() || !reachesTensorMemory(value, layoutOf(value))) {
        ImplicitLocOpBuilder b = builderAfter(value);
        value = convertLayout(b, value, space.operandLayout(operand));
      }
      op->setOperand(operand, value);
    }
    for (DotSpace::Operand operand : space.scales()) {
      Value value = op->getOperand(operand);
      ImplicitLocOpBuilder b = builderAfter(value);
      op->setOperand(
          operand, space.usesTensorMemory()
                       ? buffers.emplace_back(bufferFor(value, sharedScalesLayout(shapeOf(value))))
                       : convertLayout(b, value, space.operandLayout(operand)));
    }
    if (!space.isGroup())
      return;
    ImplicitLocOpBuilder b(op.getLoc(), op->getNextNode());
    auto wait = DotWaitOp::create(b, op.getType(), op, buffers, /*pending=*/0);
    op.getResult().replaceAllUsesExcept(wait, wait);
  }

  /// Stores the origin as soon as it exists. Whatever renames it later renames the buffer.
  Value bufferFor(Value value, const Layout &shared) {
    auto type = BufferType::get(tileOf(value), shared);
    if (Value buffer = made.lookup({value, type}))
      return buffer;
    ImplicitLocOpBuilder b = builderAfter(value);
    Operation *op = value.getDefiningOp();
    if (!onlyRenames(op))
      return made[{value, type}] = storeToBuffer(b, value, shared);
    Value source = bufferFor(op->getOperand(0), operandLayout(op, shared).value_or(shared));
    return made[{value, type}] = ViewOp::create(b, type, source);
  }

  DenseMap<std::pair<Value, Type>, Value> made;
};

} // namespace
} // namespace heddle::tile
