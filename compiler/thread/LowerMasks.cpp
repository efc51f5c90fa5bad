// Attention masks every tile of scores, though few touch the diagonal or a sequence's end. So a
// thread first tests the ends of its indices, and where the mask hides none of its elements, it
// branches around the comparisons and the selects.
#include "compiler/thread/Lowering.h"
#include "compiler/tile/analysis/Pressure.h"

namespace heddle::thread {

using namespace tile;
using namespace arith;

namespace {

/// Fewer selects cost less than the test.
constexpr size_t leastRegisters = 16;
/// With more in use, `ptxas` spills around the branch.
constexpr int mostRegisters = 208;
/// These bound the test's instructions, and the time to find it.
constexpr size_t mostIntervals = 4;
constexpr int mostSteps = 64;

/// The numbers from `first` to `first + span`, which wrap in their type.
struct Interval {
  Value first;
  int64_t span = 0;
};
/// All that a thread holds of a tile lies in these. Empty if that is not known.
using Intervals = SmallVector<Interval, mostIntervals>;

bool onlyRenames(Operation *op) { return isa_and_nonnull<BroadcastOp, ReshapeOp, TransposeOp>(op); }

class MaskTest {
public:
  explicit MaskTest(Lowering &l) : l(l), b(l.b) {}

  /// A condition that implies the mask in each of the thread's registers, or null.
  Value of(Value mask) {
    Value holds = holdsEverywhere(mask);
    return holds ? b.both(holds, exact) : Value();
  }

private:
  /// Nothing if they are many.
  SetVector<Value> distinctRegisters(Value tile) {
    SetVector<Value> values(llvm::from_range, l[tile]);
    return values.size() <= mostIntervals ? values : SetVector<Value>();
  }

  Value holdsEverywhere(Value mask) {
    if (SetVector<Value> few = distinctRegisters(mask); !few.empty())
      return llvm::accumulate(few, Value(), [&](Value x, Value y) { return b.both(x, y); });
    Operation *op = ++steps <= mostSteps ? mask.getDefiningOp() : nullptr;
    if (onlyRenames(op))
      return holdsEverywhere(op->getOperand(0));
    if (auto compare = dyn_cast_or_null<CmpIOp>(op))
      return holdsEverywhere(compare);
    if (!isa_and_nonnull<AndIOp, OrIOp>(op))
      return {};
    Value x = holdsEverywhere(op->getOperand(0)), y = holdsEverywhere(op->getOperand(1));
    if (isa<AndIOp>(op))
      return x && y ? b.both(x, y) : Value();
    return x && y ? OrIOp::create(b, x, y) : (x ? x : y);
  }

  Value holdsEverywhere(CmpIOp compare) {
    using enum CmpIPredicate;
    CmpIPredicate predicate = compare.getPredicate();
    if (predicate == eq || predicate == ne || elementBytes(compare.getLhs()) < 4)
      return {};
    bool isBelow = llvm::is_contained({slt, sle, ult, ule}, predicate);
    CmpIPredicate order = llvm::is_contained({slt, sle, sgt, sge}, predicate) ? sle : ule;
    Intervals left = intervalsOf(compare.getLhs()), right = intervalsOf(compare.getRhs());
    Value all;
    for (Interval x : left)
      for (Interval y : right) {
        Value lastX = lastOf(x, order), lastY = lastOf(y, order);
        all = b.both(all, CmpIOp::create(b, predicate, isBelow ? lastX : x.first,
                                         isBelow ? y.first : lastY));
      }
    return all;
  }

  /// The test then fails if the interval wraps.
  Value lastOf(Interval interval, CmpIPredicate order) {
    Value last = b.add(interval.first, interval.span);
    if (interval.span)
      exact = b.both(exact, CmpIOp::create(b, order, interval.first, last));
    return last;
  }

  Intervals intervalsOf(Value tile) {
    Intervals intervals;
    for (Value value : distinctRegisters(tile))
      intervals.push_back({value});
    Operation *op = ++steps <= mostSteps ? tile.getDefiningOp() : nullptr;
    if (!intervals.empty() || !op || elementBytes(tile) < 4)
      return intervals;
    if (isa<IotaOp>(op))
      return {{l[tile].front(), int64_t(layoutOf(tile).mask(Layout::Register))}};
    if (onlyRenames(op))
      return intervalsOf(op->getOperand(0));
    if (isa<ExtSIOp>(op)) {
      for (Interval narrow : intervalsOf(op->getOperand(0))) {
        lastOf(narrow, CmpIPredicate::sle);
        intervals.push_back({ExtSIOp::create(b, b.getI64Type(), narrow.first), narrow.span});
      }
    } else if (isa<AddIOp, SubIOp>(op)) {
      Intervals left = intervalsOf(op->getOperand(0)), right = intervalsOf(op->getOperand(1));
      for (Interval x : left)
        for (Interval y : right)
          intervals.push_back({isa<AddIOp>(op) ? b.add(x.first, y.first)
                                               : SubIOp::create(b, x.first, b.add(y.first, y.span)),
                               x.span + y.span});
    }
    return intervals.size() <= mostIntervals ? intervals : Intervals();
  }

  Lowering &l;
  ThreadBuilder &b;
  Value exact;
  int steps = 0;
};

/// Whether nothing else needs the comparisons, which would then stay outside the branch.
bool isOnlyFor(Value mask) {
  Operation *op = mask.getDefiningOp();
  return mask.hasOneUse() && (!onlyRenames(op) || isOnlyFor(op->getOperand(0)));
}

bool isWorthBranch(SelectOp op) {
  Operation *loop = op->getParentOp();
  return tileOf(op.getCondition()) && getElementTypeOrSelf(op).isF32() &&
         layoutOf(op).numRegisters() >= leastRegisters && isa<scf::ForOp>(loop) &&
         isOnlyFor(op.getCondition()) && isEnabled(op, Feature::Ranges) &&
         !loop->getRegion(0).getOps<DotOp>().empty() && registersNeeded(loop) <= mostRegisters;
}

} // namespace

bool lowerMasking(Lowering &l, SelectOp op) {
  Value isWhole = isWorthBranch(op) ? MaskTest(l).of(op.getCondition()) : Value();
  if (!isWhole)
    return false;
  const Registers &shown = l[op.getTrueValue()];
  auto selectEach = [&] {
    Registers chosen;
    for (auto [holds, yes, no] : llvm::zip(l[op.getCondition()], shown, l[op.getFalseValue()]))
      chosen.push_back(SelectOp::create(l.b, holds, yes, no));
    return chosen;
  };
  l.define(op, l.b.branch(isWhole, [&] { return shown; }, selectEach));
  return true;
}

} // namespace heddle::thread
