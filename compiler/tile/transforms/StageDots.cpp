#include "compiler/layout/Conversion.h"
#include "compiler/layout/SharedAccess.h"
#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/ir/TensorMemory.h"
#include "compiler/tile/transforms/DotLayout.h"
#include "compiler/tile/transforms/LayoutTransfer.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"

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

bool holdsFloat4(DotOp op, DotSpace::Operand operand) {
  return !op.getScales().empty() && getElementTypeOrSelf(op->getOperand(operand)).isInteger();
}

Layout chooseGroupBuffer(DotOp op, const DotSpace &product, DotSpace::Operand operand) {
  Value value = op->getOperand(operand);
  Shape shape = shapeOf(value);
  int64_t bytes = elementBytes(value);
  unsigned k = operand == DotSpace::A ? 1 : 0,
           major = majorDimension(inheritedLayout(value), shape);
  // One instruction must cover whole panels of the dimension that it reads transposed.
  int64_t across =
      operand == DotSpace::A ? product.instruction()->m : product.groupWidth(layoutOf(op));
  if (!product.instruction()->readsTransposed || across * bytes < minPanelBytes ||
      holdsFloat4(op, operand))
    major = k;
  int64_t panelBytes =
      std::min<int64_t>(maxPanelBytes, bytes * (major == k ? shape.extent(k) : across));
  return panelLayout(shape, major, int(panelBytes), int(bytes));
}

/// Whether a load in a loop may yet become copies in which each lane moves a whole vector.
bool fillsDirectly(const Chip &chip, LoadOp load) {
  if (!load || chip.asyncCopies != AsyncCopies::AfterPreviousLane ||
      !isEnabled(load, Feature::DirectLoads) || layoutOf(load).redundantThreads())
    return false;
  Run run = load.getRunOrDefault();
  Shape shape = shapeOf(load);
  Bits vector = vectorBits(layoutOf(load), shape, run);
  return chip.maxAsyncCopyBytes == chip.vectorBytes &&
         elementBytes(load) << std::popcount(vector) == chip.vectorBytes &&
         layoutOf(load) == coalescedLayout(shape, run, threadBitsOf(load));
}

/// Keeps the writer's vectors whole, so that an asynchronous copy can fill the buffer too. Where
/// none can, and no load moves matrices, the writer may as well transpose its registers.
Layout chooseWarpBuffer(DotOp op, const DotSpace &product, DotSpace::Operand operand) {
  const Chip &chip = chipOf(op);
  Value value = op->getOperand(operand);
  Shape shape = shapeOf(value);
  Layout writer = inheritedLayout(value), reader = product.operandLayout(operand, layoutOf(op));
  int bytes = elementBytes(value);
  BitList fragment;
  if (const MatrixInstruction *instruction = product.instruction())
    fragment = product.elementsOf(
        operand, (operand == DotSpace::A ? instruction->a : instruction->b).registers);
  unsigned major = majorDimension(writer, shape);
  BitList vector = splitBits(shape.leading(major, chip.vectorBytes / bytes));

  SmallVector<Layout> candidates;
  if (fillsDirectly(chip, originOf(value).getDefiningOp<LoadOp>()) &&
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

int bytesPerThread(DotOp op, const DotSpace &product, DotSpace::Operand operand) {
  return int(product.operandLayout(operand, layoutOf(op)).numRegisters()) *
         elementBytes(op->getOperand(operand));
}

/// Whether threads can store a tile to tensor memory, as an operand, from that layout.
bool reachesTensorMemory(Value value, const Layout &layout) {
  return planTensorAccess(layout, layoutOf(tensorBufferFor(tileOf(value), /*packed=*/true)),
                          elementBytes(value))
      .has_value();
}

/// An A that each iteration computes goes from registers to tensor memory, if that has room for it
/// beside any accumulator.
bool suitsTensorMemory(DotOp op, const DotSpace &product) {
  Value value = op.getA();
  auto loop = op->getParentOfType<LoopLikeOpInterface>();
  if (originOf(value).getDefiningOp<LoadOp>() || (loop && loop.isDefinedOutsideOfLoop(value)) ||
      !op.getScales().empty())
    return false;
  int columns = 0;
  op->getParentOfType<func::FuncOp>().walk([&](DotOp other) {
    if (usesTensorMemory(other))
      columns = std::max(columns, columnsOf(tensorBufferFor(other.getType(), /*packed=*/false)));
  });
  Layout wanted = product.operandLayout(DotSpace::A, layoutOf(op));
  return columns + columnsOf(tensorBufferFor(tileOf(value), /*packed=*/true)) <=
             chipOf(op).tensorColumns &&
         (reachesTensorMemory(value, layoutOf(value)) ||
          (reachesTensorMemory(value, wanted) &&
           cheapestConversion(layoutOf(value), wanted, elementBytes(value)).route !=
               Route::SharedMemory));
}

bool isBestInRegisters(DotOp op, const DotSpace &product, DotSpace::Operand operand) {
  if (product.isGroup() && (operand == DotSpace::B || !hasRoomForA(op, layoutOf(op))))
    return false;
  if (product.usesTensorMemory())
    return suitsTensorMemory(op, product);
  Value value = op->getOperand(operand);
  Layout wanted = product.operandLayout(operand, layoutOf(op));
  if (!originOf(value).getDefiningOp<LoadOp>() &&
      cheapestConversion(layoutOf(value), wanted, elementBytes(value)).route != Route::SharedMemory)
    return true;
  auto loop = op->getParentOfType<LoopLikeOpInterface>();
  return loop && loop.isDefinedOutsideOfLoop(value) && !product.isGroup() &&
         bytesPerThread(op, product, operand) <= maxInvariantBytes;
}

/// The operands that the product reads from buffers.
SmallVector<DotSpace::Operand> chooseBuffered(DotOp op, const DotSpace &product) {
  SmallVector<DotSpace::Operand> buffered;
  DenseSet<Value> origins;
  int64_t bytes = 0;
  for (DotSpace::Operand operand : {DotSpace::A, DotSpace::B}) {
    if (isBestInRegisters(op, product, operand))
      continue;
    buffered.push_back(operand);
    Value value = op->getOperand(operand);
    if (origins.insert(originOf(value)).second)
      bytes += tileOf(value).getNumElements() * elementBytes(value);
  }
  const Chip &chip = chipOf(op);
  if (bytes <= chip.sharedBytes || product.isGroup() ||
      llvm::any_of(buffered, [&](DotSpace::Operand operand) {
        return bytesPerThread(op, product, operand) > maxCrowdedBytes;
      }))
    return buffered;
  // A conversion goes in rounds, so it needs little room.
  op.emitWarning() << "this product's operands take " << bytes << " bytes, but " << chip.name
                   << " has " << chip.sharedBytes
                   << " of shared memory; keeping them in registers, which may spill";
  return {};
}

class Stager {
public:
  void stage(DotOp op) {
    DotSpace product(op);
    SmallVector<DotSpace::Operand> buffered = chooseBuffered(op, product);
    SmallVector<Value> buffers;
    for (DotSpace::Operand operand : {DotSpace::A, DotSpace::B}) {
      Value value = op->getOperand(operand);
      if (llvm::is_contained(buffered, operand)) {
        value = bufferFor(value, product.isGroup() ? chooseGroupBuffer(op, product, operand)
                                                   : chooseWarpBuffer(op, product, operand));
        buffers.push_back(value);
      } else if (!product.usesTensorMemory() || !reachesTensorMemory(value, layoutOf(value))) {
        ImplicitLocOpBuilder b = after(value);
        value = convertLayout(b, value, product.operandLayout(operand, layoutOf(op)));
      }
      op->setOperand(operand, value);
    }
    for (DotSpace::Operand operand : product.scales()) {
      Value value = op->getOperand(operand);
      ImplicitLocOpBuilder b = after(value);
      op->setOperand(
          operand, product.usesTensorMemory()
                       ? buffers.emplace_back(bufferFor(value, sharedScalesLayout(shapeOf(value))))
                       : convertLayout(b, value, product.operandLayout(operand, layoutOf(op))));
    }
    if (!product.isGroup())
      return;
    ImplicitLocOpBuilder b(op.getLoc(), op->getNextNode());
    auto wait = DotWaitOp::create(b, op.getType(), op, buffers, /*pending=*/0);
    op.getResult().replaceAllUsesExcept(wait, wait);
  }

private:
  static ImplicitLocOpBuilder after(Value value) {
    ImplicitLocOpBuilder b(value.getLoc(), value.getContext());
    b.setInsertionPointAfterValue(value);
    return b;
  }

  /// Stores the origin as soon as it exists. Whatever renames it later renames the buffer.
  Value bufferFor(Value value, const Layout &shared) {
    auto type = BufferType::get(tileOf(value), shared);
    if (Value made = buffers.lookup({value, type}))
      return made;
    ImplicitLocOpBuilder b = after(value);
    Operation *op = value.getDefiningOp();
    if (!onlyRenames(op))
      return buffers[{value, type}] = storeToBuffer(b, value, shared);
    Value source = bufferFor(op->getOperand(0), operandLayout(op, shared).value_or(shared));
    return buffers[{value, type}] = ViewOp::create(b, type, source);
  }

  DenseMap<std::pair<Value, Type>, Value> buffers;
};

struct StageDots : impl::StageDotsBase<StageDots> {
  void runOnOperation() override {
    SmallVector<DotOp> dots;
    getOperation().walk([&](DotOp op) {
      if (!op->hasAttr(asWrittenAttr))
        dots.push_back(op);
    });
    Stager stager;
    for (DotOp op : dots)
      stager.stage(op);
  }
};

} // namespace
} // namespace heddle::tile
