// Dots: on scalar multiply-adds, on a warp's MMAs, or on a warpgroup's.
#include "compiler/layout/Boxes.h"
#include "compiler/thread/SharedTile.h"
#include "compiler/tile/analysis/DotSpace.h"

#include <list>

namespace heddle::thread {

using namespace tile;

namespace {

/// The points that `bases` span, in the order of a fragment's registers.
SmallVector<DotBits> pointsOf(ArrayRef<DotBits> bases) {
  SmallVector<DotBits> points{0};
  for (DotBits basis : bases)
    for (size_t i = 0, count = points.size(); i < count; ++i)
      points.push_back(points[i] | basis);
  return points;
}

/// A or B. One in a buffer is loaded piece by piece, as the dot comes to need it.
class DotOperand {
public:
  DotOperand(Lowering &lowering, DotOp op, const DotSpace &space, DotSpace::Operand operand)
      : l(lowering), space(space), operand(operand), value(op->getOperand(operand)),
        layout(space.operandLayout(operand, layoutOf(op))) {
    const MatrixInstruction *instruction = space.instruction();
    if (instruction)
      fragment = (operand == DotSpace::A ? instruction->a : instruction->b).registers;
    if (!isa<BufferType>(value.getType())) {
      if (layoutOf(value) != layout || (space.isGroup() && operand == DotSpace::B))
        l.refuse(op, "has an operand that is not where its engine reads it");
    } else if (space.isGroup()) {
      findPanels(op);
    } else {
      shared.emplace(l, value, layout, /*matrices=*/true, space.elementsOf(operand, fragment));
    }
  }

  Value at(DotBits point) {
    Bits element = space.elementOf(operand, point);
    return shared ? shared->load(element) : l.element(value, element);
  }

  Registers wordsAt(DotBits origin) {
    return l.b.pack(
        llvm::map_to_vector(pointsOf(fragment), [&](DotBits p) { return at(origin | p); }));
  }

  size_t bytesRead() const { return shared ? shared->countLoaded() * elementBytes(value) : 0; }

  MmaOperand mmaOperandAt(DotBits origin) {
    MmaOperand result = panels;
    if (panels.start.pointer)
      result.start.offset = bytesTo(space.elementOf(operand, origin));
    else
      result.words = wordsAt(origin);
    return result;
  }

private:
  Bits bytesTo(Bits element) const {
    return layoutOf(value).offsetOf(element) * elementBytes(value);
  }

  void findPanels(DotOp op) {
    std::optional<Panels> found =
        heddle::findPanels(layoutOf(value), shapeOf(value), elementBytes(value));
    if (!found)
      return l.refuse(op, "has a buffer whose layout its engine cannot read");
    panels.panelBytes = found->bytes;
    panels.bytesBetweenPanels = found->bytesBetween;
    panels.transposed = found->major == (operand == DotSpace::A ? 0 : 1);

    // The instruction places the warps of a warpgroup itself.
    BitList groups(layout.bases(Layout::Lane).size() + space.instruction()->groupWarps.size());
    BitList threads = layout.threadBases();
    for (Bits basis : llvm::drop_begin(threads, groups.size()))
      groups.push_back(bytesTo(basis));
    panels.start.pointer = l.scalar(value);
    if (unite(groups))
      panels.start.pointer =
          l.b.advance(l.scalar(value), l.b.apply(groups, l.warpUniformThreadId()));
  }

  Lowering &l;
  const DotSpace &space;
  DotSpace::Operand operand;
  Value value;
  Layout layout;
  ArrayRef<DotBits> fragment;
  std::optional<SharedTile> shared;
  MmaOperand panels;
};

/// The word with the scales at a point. A thread keeps each four of its scales in one.
Scales scalesAt(Lowering &l, DotOp op, const DotSpace &space, DotSpace::Operand operand,
                DotBits point) {
  Value tile = op->getOperand(operand);
  ArrayRef<Bits> inWord = layoutOf(tile).bases(Layout::Register).take_front(2);
  Bits element = space.elementOf(operand, point), first = element & ~unite(inWord);
  Value word = l.b.pack(l.elements(tile, span(inWord), first))[0];
  return {l.b.toI32(word), int(compress(element, unite(inWord)))};
}

class Multiplier {
public:
  Multiplier(Lowering &lowering, DotOp op)
      : l(lowering), op(op), space(op), a(l, op, space, DotSpace::A), b(l, op, space, DotSpace::B),
        accumulator(l[op.getC()]) {}

  void multiplyAtOnce() {
    if (space.instruction())
      multiplyInWarps();
    else
      multiplyScalars();
    l.define(op, accumulator);
  }

  WarpgroupMma describeWarpgroupMma() {
    SmallVector<DotBits> fragment = warpgroupFragment();
    WarpgroupMma group{op};
    // The instruction can drop the old accumulator by itself, so no select reads that while it
    // runs.
    if (auto select = op.getC().getDefiningOp<arith::SelectOp>();
        select && !tileOf(select.getCondition()))
      for (unsigned kept : {1, 2})
        if (isAllZeroBits(select->getOperand(3 - kept))) {
          Value condition = l.scalar(select.getCondition());
          group.accumulates = kept == 1 ? condition : l.b.negate(condition);
          accumulator = l[select->getOperand(kept)];
        }
    for (DotBits piece : piecesOf(fragment)) {
      MmaChain &chain = group.chains.emplace_back();
      chain.accumulator = accumulatorAt(piece, fragment);
      for (DotBits k : stepsAlongK())
        chain.steps.push_back({a.mmaOperandAt(piece | k), b.mmaOperandAt(piece | k)});
    }
    return group;
  }

  void takeAccumulators(const WarpgroupMma &group) {
    SmallVector<DotBits> fragment = warpgroupFragment();
    for (auto [piece, chain] : llvm::zip(piecesOf(fragment), group.chains))
      setAccumulator(piece, fragment, chain.accumulator);
    l.define(op, accumulator);
  }

private:
  Value &sumAt(DotBits point) {
    return accumulator[layoutOf(op).registerOf(space.elementOf(DotSpace::C, point))];
  }
  Registers accumulatorAt(DotBits origin, ArrayRef<DotBits> fragment) {
    return llvm::map_to_vector<4>(pointsOf(fragment), [&](DotBits p) { return sumAt(origin | p); });
  }
  void setAccumulator(DotBits origin, ArrayRef<DotBits> fragment, ArrayRef<Value> values) {
    for (auto [point, value] : llvm::zip(pointsOf(fragment), values))
      sumAt(origin | point) = value;
  }

  /// The first point of each piece of the thread's result, if a piece has these registers.
  SmallVector<DotBits> piecesOf(ArrayRef<DotBits> fragment) {
    Bits rest =
        layoutOf(op).mask(Layout::Register) & ~unite(space.elementsOf(DotSpace::C, fragment));
    return llvm::map_to_vector(span(splitBits(rest)), [&](Bits e) { return space.pointOf(e); });
  }
  SmallVector<DotBits> stepsAlongK() const {
    SmallVector<DotBits> bits = space.bitsOf(DimK);
    if (const MatrixInstruction *instruction = space.instruction())
      llvm::erase_if(bits, [&](DotBits bit) {
        return llvm::is_contained(instruction->a.registers, bit) ||
               llvm::is_contained(instruction->a.lanes, bit);
      });
    return pointsOf(bits);
  }

  void multiplyScalars() {
    for (DotBits k : stepsAlongK())
      for (DotBits point : piecesOf({})) {
        Value x = a.at(point | k), y = b.at(point | k), &sum = sumAt(point);
        sum = sum.getType().isInteger() ? l.b.add(l.b.multiply(x, y), sum)
                                        : math::FmaOp::create(l.b, x, y, sum);
      }
  }

  /// Where the back end's scheduler would wait for each read at once, a batch is read ahead.
  void multiplyInWarps() {
    size_t batchBytes = isa<BufferType>(op.getA().getType()) ? 64 : 32;
    ArrayRef<DotBits> fragment = space.instruction()->c.registers;
    SmallVector<DotBits> points, pieces = piecesOf(fragment);
    for (DotBits k : stepsAlongK())
      for (DotBits piece : pieces)
        points.push_back(piece | k);
    bool readsAhead = l.chip.matrixUnits && isEnabled(op, Feature::Overlap);
    SmallVector<std::pair<Registers, Registers>, 0> operands;
    auto read = [&] {
      size_t enough = a.bytesRead() + b.bytesRead() + (readsAhead ? batchBytes : 0);
      while (operands.size() < points.size()) {
        operands.push_back(
            {a.wordsAt(points[operands.size()]), b.wordsAt(points[operands.size()])});
        if (a.bytesRead() + b.bytesRead() >= enough)
          break;
      }
    };
    for (size_t done = 0; done < points.size();) {
      if (done == operands.size())
        read();
      size_t end = operands.size();
      if (readsAhead && end < points.size()) {
        read();
        l.as<PriorityEmitter>().orderMmas();
      }
      for (; done < end; ++done) {
        auto &[x, y] = operands[done];
        SmallVector<Scales, 2> scales;
        for (DotSpace::Operand operand : space.scales())
          scales.push_back(scalesAt(l, op, space, operand, points[done]));
        setAccumulator(points[done], fragment,
                       l.emitter.multiply(op, x, y, accumulatorAt(points[done], fragment), scales));
      }
    }
  }

  SmallVector<DotBits> warpgroupFragment() {
    SmallVector<DotBits> fragment = space.instruction()->c.registers;
    for (unsigned bit = llvm::Log2_32(space.instruction()->n);
         1 << bit < space.groupWidth(layoutOf(op)); ++bit)
      fragment.push_back(dotBit(DimN, bit));
    return fragment;
  }

  Lowering &l;
  DotOp op;
  DotSpace space;
  DotOperand a, b;
  Registers accumulator;
};

/// Warpgroup MMAs that follow one another start together, behind one fence.
bool startsWithNext(Operation *op) {
  auto isGroup = [](Operation *other) {
    return isa_and_nonnull<DotOp>(other) && DotSpace(cast<DotOp>(other)).isGroup();
  };
  return isGroup(op) && isGroup(op->getNextNode()) &&
         llvm::none_of(op->getUsers(), llvm::IsaPred<DotOp>);
}

} // namespace

void lowerDot(Lowering &l, DotOp op) {
  DotSpace space(op);
  auto isInPlace = [&](DotSpace::Operand operand) {
    return isa<RankedTensorType>(op->getOperand(operand).getType()) &&
           layoutOf(op->getOperand(operand)) == space.operandLayout(operand, layoutOf(op));
  };
  if (space.usesTensorMemory() || (!op.getScales().empty() && !space.instruction()) ||
      !llvm::all_of(space.scales(), isInPlace))
    return l.refuse(op, "has an operand that is not where its engine reads it");
  if (startsWithNext(op))
    return;
  std::list<Multiplier> multipliers;
  multipliers.emplace_front(l, op);
  for (Operation *each = op->getPrevNode(); startsWithNext(each); each = each->getPrevNode())
    multipliers.emplace_front(l, cast<DotOp>(each));
  if (l.hasFailed())
    return;
  if (!space.isGroup())
    return multipliers.front().multiplyAtOnce();
  auto groups =
      llvm::map_to_vector<2>(multipliers, [](Multiplier &m) { return m.describeWarpgroupMma(); });
  l.as<WarpgroupMmaEmitter>().startWarpgroupMmas(groups);
  for (auto [multiplier, group] : llvm::zip(multipliers, groups))
    multiplier.takeAccumulators(group);
}

void lowerDotWait(Lowering &l, DotWaitOp op) {
  auto dot = op.getSource().getDefiningOp<DotOp>();
  int64_t younger = 0;
  if (dot && dot->getBlock() == op->getBlock())
    younger =
        std::count_if(dot->getNextNode()->getIterator(), op->getIterator(), llvm::IsaPred<DotOp>);
  // An accumulator that stays in flight has no readers.
  bool retires = younger >= op.getPending();
  Registers operands;
  if (retires && dot && !isa<BufferType>(dot.getA().getType()))
    operands = l.b.pack(l[dot.getA()]);
  Registers accumulator = l[op.getSource()];
  Registers ready = l.as<WarpgroupMmaEmitter>().waitForMmas(retires ? accumulator : Registers(),
                                                            operands, int(op.getPending()));
  l.define(op, retires ? ready : accumulator);
}

} // namespace heddle::thread
