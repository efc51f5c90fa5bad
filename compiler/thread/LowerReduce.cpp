// A reduction within each warp: every bit of the axis halves the tile once.
#include "compiler/thread/Combiner.h"

namespace heddle::thread {

using namespace tile;

/// The combiner's only op, if it takes two i32s from anywhere in the warp to one.
static Operation *wholeWarpCombiner(ReduceOp op, Bits axis) {
  Block &body = op.getCombiner().front();
  Operation *only = &body.front();
  bool fits =
      op.getCommutative() && isEnabled(op, Feature::WarpReductions) &&
      body.getNumArguments() == 2 && body.getArgument(0).getType().isInteger(32) &&
      std::ranges::is_permutation(llvm::to_vector(only->getOperands()), body.getArguments()) &&
      body.back().getOperand(0).getDefiningOp() == only &&
      llvm::all_of(layoutOf(op.getSources()[0]).bases(Layout::Lane),
                   [&](Bits lane) { return lane & axis; });
  return fits ? only : nullptr;
}

static bool reduceInWarp(Lowering &l, Operation *combiner, Tuples &tuples) {
  return llvm::all_of(llvm::make_second_range(tuples), [&](Tuple &tuple) {
    Value total = l.emitter.reduceInWarp(l.b, combiner, tuple[0]);
    tuple[0] = total ? total : tuple[0];
    return total;
  });
}

void lowerReduce(Lowering &l, ReduceOp op) {
  const Layout &layout = layoutOf(op.getSources()[0]);
  Bits axis = shapeOf(op.getSources()[0]).field(op.getAxis());
  if (axis & layout.mask(Layout::Warp)) {
    l.refuse(op) << "spans several warps, so it must be split";
    return;
  }
  Combiner combine(l, op.getCombiner());
  Tuples tuples = combine.read(op.getSources());
  BitList bits = splitBits(axis);
  auto isRegister = [&](Bits bit) { return (bit & layout.mask(Layout::Register)) != 0; };
  // Registers first leaves the fewest values to shuffle.
  if (op.getCommutative())
    std::ranges::stable_partition(bits, isRegister);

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
    ArrayRef<Bits> lanes = layout.bases(Layout::Lane);
    int distance = 1 << (llvm::find(lanes, bit) - lanes.begin());
    Value isEarlier = op.getCommutative() ? Value()
                                          : l.b.compare(arith::CmpIPredicate::eq,
                                                        l.b.mask(l.b.threadId(), distance), 0);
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
