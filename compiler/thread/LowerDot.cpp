// Products: on scalar multiply-adds, on a warp's matrix instructions, or on a group's.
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

/// A or B. One in a buffer is loaded piece by piece, as the product comes to need it.
class Factor {
public:
  Factor(Lowering &lowering, DotOp op, const DotSpace &product, DotSpace::Operand operand)
      : l(lowering), product(product), operand(operand), value(op->getOperand(operand)),
        layout(product.operandLayout(operand, layoutOf(op))) {
    const MatrixInstruction *instruction = product.instruction();
    if (instruction)
      fragment = (operand == DotSpace::A ? instruction->a : instruction->b).registers;
    if (!isa<BufferType>(value.getType())) {
      if (layoutOf(value) != layout || (product.isGroup() && operand == DotSpace::B))
        l.refuse(op) << "has an operand that is not where its engine reads it";
    } else if (product.isGroup()) {
      findPanels(op);
    } else {
      shared.emplace(l, value, layout, /*matrices=*/true, product.elementsOf(operand, fragment));
    }
  }

  Value at(DotBits point) {
    Bits element = product.elementOf(operand, point);
    return shared ? shared->load(element) : l.element(value, element);
  }

  Registers wordsAt(DotBits origin) {
    return l.b.pack(
        llvm::map_to_vector(pointsOf(fragment), [&](DotBits p) { return at(origin | p); }));
  }

  size_t bytesRead() const { return shared ? shared->countLoaded() * elementBytes(value) : 0; }

  GroupOperand groupOperandAt(DotBits origin) {
    GroupOperand result = panels;
    if (panels.start.pointer)
      result.start.offset = bytesTo(product.elementOf(operand, origin));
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
    if (!found) {
      l.refuse(op) << "has a buffer whose layout its engine cannot read";
      return;
    }
    panels.panelBytes = found->bytes;
    panels.bytesBetweenPanels = found->bytesBetween;
    panels.transposed = found->major == (operand == DotSpace::A ? 0 : 1);

    // The instruction places the warps of a group itself.
    BitList groups(layout.bases(Layout::Lane).size() + product.instruction()->groupWarps.size());
    for (Bits basis : llvm::drop_begin(layout.threadBases(), groups.size()))
      groups.push_back(bytesTo(basis));
    panels.start.pointer = l.scalar(value);
    if (unite(groups))
      panels.start.pointer =
          l.b.advance(l.scalar(value), l.b.apply(groups, l.warpUniformThreadId()));
  }

  Lowering &l;
  const DotSpace &product;
  DotSpace::Operand operand;
  Value value;
  Layout layout;
  ArrayRef<DotBits> fragment;
  std::optional<SharedTile> shared;
  GroupOperand panels;
};

/// The word with the scales at a point. A thread keeps each four of its scales in one.
Scales scalesAt(Lowering &l, DotOp op, const DotSpace &product, DotSpace::Operand operand,
                DotBits point) {
  Value tile = op->getOperand(operand);
  ArrayRef<Bits> inWord = layoutOf(tile).bases(Layout::Register).take_front(2);
  Bits element = product.elementOf(operand, point), first = element & ~unite(inWord);
  Value word = l.b.pack(llvm::map_to_vector(
      span(inWord), [&](Bits step) { return l.element(tile, first | step); }))[0];
  return {l.b.resize(word, l.b.getI32Type()), int(compress(element, unite(inWord)))};
}

class Multiplier {
public:
  Multiplier(Lowering &lowering, DotOp op)
      : l(lowering), op(op), product(op), a(l, op, product, DotSpace::A),
        b(l, op, product, DotSpace::B), sums(l[op.getC()]) {}

  void multiplyAtOnce() {
    if (product.instruction())
      multiplyInWarps();
    else
      multiplyScalars();
    l.define(op, sums);
  }

  WarpgroupMma describeGroup() {
    SmallVector<DotBits> fragment = groupFragment();
    WarpgroupMma group{op};
    // The instruction can drop the old sums by itself, so no select reads them while they run.
    if (auto select = op.getC().getDefiningOp<arith::SelectOp>();
        select && !tileOf(select.getCondition()))
      for (unsigned kept : {1, 2})
        if (isAllZeroBits(select->getOperand(3 - kept))) {
          Value condition = l.scalar(select.getCondition());
          group.accumulates = kept == 1 ? condition : l.b.negate(condition);
          sums = l[select->getOperand(kept)];
        }
    for (DotBits piece : piecesOf(fragment)) {
      GroupChain &chain = group.chains.emplace_back();
      chain.accumulator = sumsAt(piece, fragment);
      for (DotBits k : stepsAlongK())
        chain.steps.push_back({a.groupOperandAt(piece | k), b.groupOperandAt(piece | k)});
    }
    return group;
  }

  void takeSums(const WarpgroupMma &group) {
    SmallVector<DotBits> fragment = groupFragment();
    for (auto [piece, chain] : llvm::zip(piecesOf(fragment), group.chains))
      setSums(piece, fragment, chain.accumulator);
    l.define(op, sums);
  }

private:
  Value &sumAt(DotBits point) {
    return sums[layoutOf(op).registerOf(product.elementOf(DotSpace::C, point))];
  }
  Registers sumsAt(DotBits origin, ArrayRef<DotBits> fragment) {
    return llvm::map_to_vector<4>(pointsOf(fragment), [&](DotBits p) { return sumAt(origin | p); });
  }
  void setSums(DotBits origin, ArrayRef<DotBits> fragment, ArrayRef<Value> values) {
    for (auto [point, value] : llvm::zip(pointsOf(fragment), values))
      sumAt(origin | point) = value;
  }

  /// The first point of each piece of the thread's result, if a piece has these registers.
  SmallVector<DotBits> piecesOf(ArrayRef<DotBits> fragment) {
    Bits rest =
        layoutOf(op).mask(Layout::Register) & ~unite(product.elementsOf(DotSpace::C, fragment));
    return llvm::map_to_vector(span(splitBits(rest)), [&](Bits e) { return product.pointOf(e); });
  }
  SmallVector<DotBits> stepsAlongK() const {
    SmallVector<DotBits> bits = product.bitsOf(DimK);
    if (const MatrixInstruction *instruction = product.instruction())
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
    ArrayRef<DotBits> fragment = product.instruction()->c.registers;
    SmallVector<DotBits> points, pieces = piecesOf(fragment);
    for (DotBits k : stepsAlongK())
      for (DotBits piece : pieces)
        points.push_back(piece | k);
    bool readsAhead = l.chip.matrixUnits && isEnabled(op, Feature::Overlap);
    SmallVector<std::pair<Registers, Registers>, 0> factors;
    auto read = [&] {
      size_t enough = a.bytesRead() + b.bytesRead() + (readsAhead ? batchBytes : 0);
      while (factors.size() < points.size()) {
        factors.push_back({a.wordsAt(points[factors.size()]), b.wordsAt(points[factors.size()])});
        if (a.bytesRead() + b.bytesRead() >= enough)
          break;
      }
    };
    for (size_t done = 0; done < points.size();) {
      if (done == factors.size())
        read();
      size_t end = factors.size();
      if (readsAhead && end < points.size()) {
        read();
        l.as<PriorityEmitter>().orderMmas(l.b);
      }
      for (; done < end; ++done) {
        auto &[x, y] = factors[done];
        SmallVector<Scales, 2> scales;
        for (DotSpace::Operand operand : product.scales())
          scales.push_back(scalesAt(l, op, product, operand, points[done]));
        setSums(points[done], fragment,
                l.emitter.multiply(l.b, op, x, y, sumsAt(points[done], fragment), scales));
      }
    }
  }

  SmallVector<DotBits> groupFragment() {
    SmallVector<DotBits> fragment = product.instruction()->c.registers;
    for (unsigned bit = llvm::Log2_32(product.instruction()->n);
         1 << bit < product.groupWidth(layoutOf(op)); ++bit)
      fragment.push_back(dotBit(DimN, bit));
    return fragment;
  }

  Lowering &l;
  DotOp op;
  DotSpace product;
  Factor a, b;
  Registers sums;
};

/// Group products that follow one another start together, behind one fence.
bool startsWithNext(Operation *op) {
  auto isGroup = [](Operation *other) {
    return isa_and_nonnull<DotOp>(other) && DotSpace(cast<DotOp>(other)).isGroup();
  };
  return isGroup(op) && isGroup(op->getNextNode()) &&
         llvm::none_of(op->getUsers(), llvm::IsaPred<DotOp>);
}

} // namespace

void lowerDot(Lowering &l, DotOp op) {
  DotSpace product(op);
  auto isInPlace = [&](DotSpace::Operand operand) {
    return isa<RankedTensorType>(op->getOperand(operand).getType()) &&
           layoutOf(op->getOperand(operand)) == product.operandLayout(operand, layoutOf(op));
  };
  if (product.usesTensorMemory() || (!op.getScales().empty() && !product.instruction()) ||
      !llvm::all_of(product.scales(), isInPlace)) {
    l.refuse(op) << "has an operand that is not where its engine reads it";
    return;
  }
  if (startsWithNext(op))
    return;
  std::list<Multiplier> multipliers;
  multipliers.emplace_front(l, op);
  for (Operation *earlier = op->getPrevNode(); startsWithNext(earlier);
       earlier = earlier->getPrevNode())
    multipliers.emplace_front(l, cast<DotOp>(earlier));
  if (l.hasFailed())
    return;
  if (!product.isGroup())
    return multipliers.front().multiplyAtOnce();
  auto groups =
      llvm::map_to_vector<2>(multipliers, [](Multiplier &m) { return m.describeGroup(); });
  l.as<WarpgroupMmaEmitter>().startWarpgroupMmas(l.b, groups);
  for (auto [multiplier, group] : llvm::zip(multipliers, groups))
    multiplier.takeSums(group);
}

void lowerDotWait(Lowering &l, DotWaitOp op) {
  auto dot = op.getSource().getDefiningOp<DotOp>();
  int64_t younger = 0;
  if (dot && dot->getBlock() == op->getBlock())
    younger =
        std::count_if(dot->getNextNode()->getIterator(), op->getIterator(), llvm::IsaPred<DotOp>);
  // A sum that stays in flight has no readers.
  bool retires = younger >= op.getPending();
  Registers factors;
  if (retires && dot && !isa<BufferType>(dot.getA().getType()))
    factors = l.b.pack(l[dot.getA()]);
  Registers sums = l[op.getSource()];
  Registers ready = l.as<WarpgroupMmaEmitter>().waitForMmas(l.b, retires ? sums : Registers(),
                                                            factors, int(op.getPending()));
  l.define(op, retires ? ready : sums);
}

} // namespace heddle::thread
