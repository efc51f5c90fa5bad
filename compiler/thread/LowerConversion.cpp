// A change of layout within each warp, by selects and shuffles.
#include "compiler/layout/Conversion.h"
#include "compiler/thread/Lowering.h"

namespace heddle::thread {

using namespace tile;

void lowerConversion(Lowering &l, ConvertLayoutOp op) {
  ThreadBuilder &b = l.b;
  const Layout &from = layoutOf(op.getSource()), &to = layoutOf(op);
  std::optional<WarpExchange> plan = planWarpExchange(from, to, elementBytes(op));
  if (!plan)
    return l.refuse(op, "moves elements between warps, so it needs a buffer");

  auto laneOf = [&](Bits element) { return laneHolding(from, element); };
  BitList laneBases = llvm::map_to_vector<8>(to.threadBases(), laneOf);
  // A lane bit that only told copies apart can stay as it is.
  for (auto [bit, basis] : llvm::enumerate(from.bases(Layout::Lane)))
    laneBases[bit] |= Bits(!basis) << bit;
  Value ownLane = b.apply(laneBases);

  SmallVector<Bits> packed = span(splitBits(plan->packed));
  DenseMap<Bits, Value> converted;
  for (Bits first : span(splitBits(to.mask(Layout::Register) & ~plan->packed))) {
    Value lane = b.add(ownLane, laneOf(first));
    // Which register the other lane should send depends on this one, so it sends each candidate.
    Value word = b.selectByThread(to, plan->selected, [&](Bits own) {
      Value sent = b.pack(l.elements(op.getSource(), packed, first | own))[0];
      return plan->shuffles ? l.shuffle(Shuffle::Index, sent, lane) : sent;
    });
    for (auto [step, value] : llvm::zip(packed, b.unpack(word, registerType(op.getType()))))
      converted[first | step] = value;
  }
  l.define(op, [&](Bits element) { return converted[element]; });
}

} // namespace heddle::thread
