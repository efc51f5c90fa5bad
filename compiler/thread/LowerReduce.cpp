// A reduction within each warp: every bit of the axis halves the tile once.
#include "compiler/thread/Combiner.h"

#include <deque>

namespace heddle::thread {

using namespace tile;

/// The combiner's only op, if it takes two values in either order to one.
static Operation *onlyOpOf(ReduceOp op) {
  Block &body = op.getCombiner().front();
  Operation *only = &body.front();
  bool fits =
      op.getCommutative() && body.getNumArguments() == 2 &&
      std::ranges::is_permutation(llvm::to_vector(only->getOperands()), body.getArguments()) &&
      body.back().getOperand(0).getDefiningOp() == only;
  return fits ? only : nullptr;
}

/// That op, if it takes i32s from anywhere in the warp.
static Operation *wholeWarpCombiner(ReduceOp op, Bits axis) {
  bool fits = isEnabled(op, Feature::WarpReductions) &&
              getElementTypeOrSelf(op.getSources()[0]).isInteger(32) &&
              llvm::all_of(layoutOf(op.getSources()[0]).bases(Layout::Lane),
                           [&](Bits lane) { return lane & axis; });
  return fits ? onlyOpOf(op) : nullptr;
}

/// Where instructions take two f32 additions or three extremes at once, a thread combines its own
/// elements that way. Returns whether it has.
static bool reduceRegistersWidely(Lowering &l, ReduceOp op, Bits registers, Tuples &tuples) {
  Operation *only = onlyOpOf(op);
  if (!l.chip.hasPackedSingles || !isEnabled(op, Feature::PackedMath) ||
      std::popcount(registers) < 2 ||
      !isa_and_nonnull<arith::AddFOp, arith::MaxNumFOp, arith::MinNumFOp>(only) ||
      !only->getResult(0).getType().isF32())
    return false;
  ThreadBuilder &b = l.b;
  auto combine = [&](ArrayRef<Value> values, size_t ways) {
    std::deque<Value> queue(values.begin(), values.end());
    for (; queue.size() > 1; queue.pop_front()) {
      Value total = queue.front();
      for (size_t taken = 1; taken < ways && queue.size() > 1; ++taken) {
        queue.pop_front();
        total = b.create(b.getLoc(), only->getName().getIdentifier(), {total, queue.front()},
                         total.getType(), only->getAttrs())
                    ->getResult(0);
      }
      queue.push_back(total);
    }
    return queue.front();
  };
  for (auto &[element, tuple] : tuples) {
    if (element & registers)
      continue;
    auto values = llvm::map_to_vector(span(splitBits(registers)),
                                      [&](Bits step) { return tuples.at(element | step)[0]; });
    Registers pairs;
    for (size_t i = 0; isa<arith::AddFOp>(only) && i < values.size(); i += 2)
      pairs.push_back(b.toVector(ArrayRef(values).slice(i, 2)));
    tuple[0] = pairs.empty() ? combine(values, 3) : combine(b.fromVector(combine(pairs, 2)), 2);
  }
  std::erase_if(tuples, [&](const auto &entry) { return entry.first & registers; });
  return true;
}

static bool reduceInWarp(Lowering &l, Operation *combiner, Tuples &tuples) {
  return llvm::all_of(llvm::make_second_range(tuples), [&](Tuple &tuple) {
    Value total = l.emitter.reduceInWarp(combiner, tuple[0]);
    tuple[0] = total ? total : tuple[0];
    return total;
  });
}

void lowerReduce(Lowering &l, ReduceOp op) {
  const Layout &layout = layoutOf(op.getSources()[0]);
  Bits axis = shapeOf(op.getSources()[0]).field(op.getAxis());
  if (axis & layout.mask(Layout::Warp))
    return l.refuse(op, "spans several warps, so it must be split");
  Combiner combine(l, op.getCombiner());
  Tuples tuples = combine.read(op.getSources());
  BitList bits = splitBits(axis);
  auto isRegister = [&](Bits bit) { return (bit & layout.mask(Layout::Register)) != 0; };
  // Registers first leaves the fewest values to shuffle.
  if (op.getCommutative())
    std::ranges::stable_partition(bits, isRegister);

  if (reduceRegistersWidely(l, op, axis & layout.mask(Layout::Register), tuples))
    llvm::erase_if(bits, isRegister);

  Operation *single = wholeWarpCombiner(op, axis);
  for (Bits bit : bits) {
    if (isRegister(bit)) {
      for (auto &[element, tuple] : tuples)
        if (!(element & bit))
          tuple = combine(tuple, tuples.at(element | bit));
      std::erase_if(tuples, [&](const auto &entry) { return entry.first & bit; });
      continue;
    }
    if (single && reduceInWarp(l, std::exchange(single, nullptr), tuples))
      break;
    Bits distance = laneHolding(layout, bit);
    Value isEarlier =
        op.getCommutative() ? Value() : l.b.equals(l.b.mask(l.b.threadId(), distance), 0);
    for (auto &[element, own] : tuples) {
      Tuple other = combine.shuffle(Shuffle::Xor, own, l.b.i32(distance));
      Tuple earlier = combine.select(isEarlier, own, other);
      own = combine(earlier, combine.select(isEarlier, other, own));
    }
  }
  for (OpResult result : op.getResults())
    l.define(result, [&](Bits e) { return tuples.at(expand(e, ~axis))[result.getResultNumber()]; });
}

} // namespace heddle::thread
